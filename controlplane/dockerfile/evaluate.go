package dockerfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

const maxSources = 100

// DefaultPath is the PATH of a stage that sets none.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// evaluator takes one stage through its instructions.
type evaluator struct {
	*planner
	*Stage
	index int
	args  variables
	// ownCmd is set once this stage has had a CMD, which an ENTRYPOINT then keeps.
	ownCmd bool
}

// known is what $NAME can mean, and what a RUN has. Of an ARG and an ENV, the later wins.
func (e *evaluator) known() variables {
	known := variables{"PATH": DefaultPath}
	maps.Copy(known, e.Config.Env)
	maps.Copy(known, e.args)
	return known
}

func (e *evaluator) evaluate(command instructions.Command) error {
	config, known := &e.Config, e.known()
	if arg, ok := command.(*instructions.ArgCommand); ok {
		return e.declare(arg, e.args, known)
	}
	if expandable, ok := command.(instructions.SupportsSingleWordExpansion); ok {
		if err := expandable.Expand(func(word string) (string, error) { return e.expand(word, known) }); err != nil {
			return err
		}
	}
	step := Step{Line: command.Location()[0].Start.Line, Text: fmt.Sprint(command), User: cmp.Or(config.User, "root")}
	var err error
	switch command := command.(type) {
	case *instructions.WorkdirCommand:
		config.WorkDir = e.absolute(command.Path)
		step.Mkdir = config.WorkDir
	case *instructions.RunCommand:
		step.Run, err = e.run(command.ShellDependantCmdLine, known)
	case *instructions.CopyCommand:
		step.Copy, err = e.copy(command.SourcesAndDest, Copy{Owner: command.Chown, Chmod: command.Chmod}, command.From, known)
	case *instructions.AddCommand:
		step.Copy, err = e.copy(command.SourcesAndDest, Copy{Owner: command.Chown, Chmod: command.Chmod, Add: true}, "", known)
	default:
		return e.configure(command)
	}
	e.Steps = append(e.Steps, step)
	return err
}

// configure carries out an instruction that changes no file.
func (e *evaluator) configure(command instructions.Command) error {
	switch config := &e.Config; command := command.(type) {
	case *instructions.EnvCommand:
		for _, pair := range command.Env {
			config.Env[pair.Key] = pair.Value
			delete(e.args, pair.Key)
		}
		if len(config.Env)+len(e.args) > maxVariables {
			return errTooMany
		}
	case *instructions.UserCommand:
		config.User = command.User
	case *instructions.ShellCommand:
		config.Shell = command.Shell
	case *instructions.CmdCommand:
		config.Cmd, e.ownCmd = e.argv(command.ShellDependantCmdLine), true
		config.Start = Command{Argv: slices.Concat(config.Entrypoint, config.Cmd)}
	case *instructions.EntrypointCommand:
		if config.Entrypoint = e.argv(command.ShellDependantCmdLine); !e.ownCmd {
			config.Cmd = nil
		}
		config.Start = Command{Argv: slices.Concat(config.Entrypoint, config.Cmd)}
	case *instructions.HealthCheckCommand:
		test := command.Health.Test
		config.Ready = Command{Argv: e.argv(instructions.ShellDependantCmdLine{CmdLine: test[1:], PrependShell: test[0] == "CMD-SHELL"})}
	case *instructions.LabelCommand, *instructions.MaintainerCommand, *instructions.ExposeCommand, *instructions.VolumeCommand, *instructions.StopSignalCommand:
		// These are for a container's engine, and change nothing in a VM.
	default:
		return errors.New(strings.ToUpper(command.Name()) + " is not supported")
	}
	return nil
}

func (e *evaluator) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", e.Config.WorkDir, name)
}

func (e *evaluator) argv(line instructions.ShellDependantCmdLine) []string {
	if !line.PrependShell {
		return line.CmdLine
	}
	interpreter := e.Config.Shell
	if len(interpreter) == 0 {
		interpreter = []string{"/bin/sh", "-c"}
	}
	return append(slices.Clone(interpreter), strings.Join(line.CmdLine, " "))
}

func (e *evaluator) run(line instructions.ShellDependantCmdLine, known variables) (*Run, error) {
	run := &Run{Dir: e.absolute("."), Env: known}
	for name, value := range known {
		if err := e.spend(len(name) + len(value)); err != nil {
			return nil, err
		}
	}
	text := strings.Join(line.CmdLine, " ")
	if len(line.Files) == 1 && parser.MustParseHeredoc(text) != nil {
		// A here-document by itself is the script.
		if text = line.Files[0].Data; line.Files[0].Chomp {
			text = parser.ChompHeredocContent(text)
		}
		if strings.HasPrefix(text, "#!") {
			run.Script = text
			return run, nil
		}
		line.CmdLine = []string{text}
	} else if len(line.Files) > 0 {
		parts := []string{text}
		for _, file := range line.Files {
			parts = append(parts, file.Data+file.Name)
		}
		line.CmdLine = []string{strings.Join(parts, "\n")}
	}
	if run.Argv = e.argv(line); len(line.CmdLine) == 0 {
		return nil, errors.New("RUN has no command")
	}
	return run, nil
}

func (e *evaluator) copy(files instructions.SourcesAndDest, c Copy, from string, known variables) (_ *Copy, err error) {
	if _, err := strconv.ParseUint(c.Chmod, 8, 12); c.Chmod != "" && err != nil {
		return nil, fmt.Errorf("--chmod=%s is not supported; give an octal mode, such as 755", c.Chmod)
	}
	if len(files.SourcePaths) > maxSources {
		return nil, fmt.Errorf("it has more than %d sources", maxSources)
	}
	for _, source := range files.SourcePaths {
		if c.Add && (strings.Contains(source, "://") || strings.HasPrefix(source, "git@")) {
			return nil, errors.New("ADD of a URL is not supported; fetch it in a RUN, which the build's network governs")
		}
		if _, err := path.Match(source, ""); err != nil {
			return nil, fmt.Errorf("%q is not a valid pattern", source)
		}
		c.Sources = append(c.Sources, path.Join("/", source))
	}
	lexer := shell.NewLex(e.escape)
	lexer.SkipProcessQuotes = true
	if err := files.ExpandRaw(func(text string) (string, error) { return e.expandWith(lexer, text, known) }); err != nil {
		return nil, err
	}
	for _, content := range files.SourceContents {
		c.Inline = append(c.Inline, Inline{content.Path, content.Data})
	}
	c.Dest = e.absolute(files.DestPath)
	if last := path.Base(files.DestPath); c.Dest != "/" && (strings.HasSuffix(files.DestPath, "/") || last == "." || last == ".." || len(c.Sources)+len(c.Inline) > 1) {
		c.Dest += "/"
	}
	if from != "" {
		c.From, err = e.copySource(e.index, from)
	}
	return &c, err
}
