package dockerfile

import (
	"cmp"
	"errors"
	"maps"
	"strconv"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/yurt-sandbox/yurt/api"
)

const platform = "linux/amd64"

// Options are a build's own inputs.
type Options struct {
	Args   map[string]string
	Target string
	// Describe is asked about each base that is not a stage.
	Describe func(base string) (Config, error)
}

type planner struct {
	*File
	Options
	globals variables
	planned map[int]*Stage
	// stageArgs are those that a stage hands on to one that is FROM it.
	stageArgs map[*Stage]variables
	work      int
}

// Plan returns the target stage, which leads to all those that it needs.
func (f *File) Plan(options Options) (*Stage, error) {
	p := &planner{File: f, Options: options, planned: map[int]*Stage{}, stageArgs: map[*Stage]variables{}, globals: variables{
		"TARGETPLATFORM": platform, "TARGETOS": "linux", "TARGETARCH": "amd64", "TARGETVARIANT": "",
		"BUILDPLATFORM": platform, "BUILDOS": "linux", "BUILDARCH": "amd64", "BUILDVARIANT": "",
	}}
	for _, command := range f.args {
		if err := p.declare(&command, p.globals, p.globals); err != nil {
			return nil, atLine(command.Location()[0].Start.Line, err)
		}
	}
	if options.Target == "" {
		return p.stage(len(f.stages) - 1)
	}
	target, found := instructions.HasStage(f.stages, options.Target)
	if !found {
		return nil, api.Problemf(api.CodeInvalidRequest, "the Dockerfile has no stage %q", options.Target)
	}
	return p.stage(target)
}

// atLine leaves alone an error that has its own code, which an earlier line or Describe gave it.
func atLine(line int, err error) error {
	if err == nil || api.CodeOf(err) != "" {
		return err
	}
	return errorAt(line, "%.300s", err)
}

func (p *planner) stage(index int) (*Stage, error) {
	if stage := p.planned[index]; stage != nil {
		return stage, nil
	}
	source := p.stages[index]
	stage, err := p.from(index)
	if err != nil {
		return nil, atLine(source.Location[0].Start.Line, err)
	}
	e := &evaluator{planner: p, Stage: stage, index: index, args: variables{}}
	maps.Copy(e.args, p.stageArgs[stage.Parent])
	for _, command := range source.Commands {
		if err := e.evaluate(command); err != nil {
			return nil, atLine(command.Location()[0].Start.Line, err)
		}
	}
	p.planned[index], p.stageArgs[stage] = stage, e.args
	return stage, nil
}

func (p *planner) from(index int) (*Stage, error) {
	wanted, platformErr := p.expand(p.stages[index].Platform, p.globals)
	name, err := p.expand(p.stages[index].BaseName, p.globals)
	switch {
	case cmp.Or(err, platformErr) != nil:
		return nil, cmp.Or(err, platformErr)
	case wanted != "" && wanted != platform && wanted != "linux/x86_64":
		return nil, errors.New("the platform " + strconv.Quote(wanted) + " is not supported; sandboxes are " + platform)
	case name == "":
		return nil, errors.New("FROM names nothing; give its ARG a value")
	}
	earlier, found := instructions.HasStage(p.stages[:index], name)
	if !found {
		return p.outside(name)
	}
	parent, err := p.stage(earlier)
	if err != nil {
		return nil, err
	}
	return &Stage{Parent: parent, Config: parent.Config.clone()}, nil
}

func (p *planner) outside(base string) (*Stage, error) {
	config, err := p.Describe(base)
	if err == nil && len(config.Env) > maxVariables {
		err = errTooMany
	}
	return &Stage{Base: base, Config: config.clone()}, err
}

// copySource finds what COPY --from names, in the stage with this index.
func (p *planner) copySource(index int, name string) (*Stage, error) {
	earlier, err := strconv.Atoi(name)
	if named, found := instructions.HasStage(p.stages, name); found {
		earlier = named
	} else if err != nil {
		return p.outside(name)
	}
	if earlier < 0 || earlier >= index {
		return nil, errors.New("--from=" + name + " must name an earlier stage")
	}
	return p.stage(earlier)
}

func (c Config) clone() Config {
	env := map[string]string{}
	maps.Copy(env, c.Env)
	c.Env = env
	return c
}

// declare adds an ARG's variables to into. Their defaults may use those that are known.
func (p *planner) declare(command *instructions.ArgCommand, into, known variables) error {
	for _, arg := range command.Args {
		value, set := p.Args[arg.Key]
		if !set && arg.Value != nil {
			var err error
			if value, err = p.expand(*arg.Value, known); err != nil {
				return err
			}
		} else if !set {
			if value, set = p.globals[arg.Key]; !set {
				continue
			}
		}
		if into[arg.Key], known[arg.Key] = value, value; len(known) > maxVariables {
			return errTooMany
		}
	}
	return nil
}
