package controlplane

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/buildcontext"
	"github.com/yurt-sandbox/yurt/controlplane/dockerfile"
)

const scriptPath = "/dev/shm/yurt-script"

// buildStage returns a bench that the caller may change. Its sandbox may still be open.
func (b *build) buildStage(ctx context.Context, stage *dockerfile.Stage) (w *bench, err error) {
	if done := b.stages[stage]; done != nil {
		return new(*done), nil
	}
	// First, so that a build has no more than two sandboxes at once.
	for _, step := range stage.Steps {
		if step.Copy != nil && step.Copy.From != nil {
			source, err := b.buildStage(ctx, step.Copy.From)
			if err != nil {
				return nil, err
			}
			source.close()
		}
	}
	if stage.Parent != nil {
		w, err = b.buildStage(ctx, stage.Parent)
	} else {
		w, err = b.startFrom(ctx, stage.Base)
	}
	if err != nil {
		return nil, err
	}
	if stage.Parent == nil && b.bases[stage.Base].image != nil && slices.ContainsFunc(stage.Steps, func(step dockerfile.Step) bool { return step.Run != nil }) {
		// A RUN then finds a guest that has booted from the image, as it would from the cache.
		w.close()
	}
	for _, step := range stage.Steps {
		if err := w.take(ctx, step); err != nil {
			if problem, ok := errors.AsType[*api.Problem](err); ok {
				err = api.Problemf(problem.Code, "Dockerfile line %d: %s", step.Line, problem.Detail)
			}
			return nil, err
		}
	}
	b.stages[stage] = &bench{build: b, template: w.template, disk: w.disk}
	return w, nil
}

func (w *bench) take(ctx context.Context, step dockerfile.Step) error {
	switch {
	case step.Run != nil:
		// With no network, `apt-get update` fetches nothing and still succeeds.
		return w.step(ctx, step.Text, []any{step, w.spec.Network}, func() error { return w.runStep(ctx, step.User, *step.Run) })
	case step.Copy == nil:
		return w.step(ctx, step.Text, step, func() error { return w.makeDirectory(ctx, step.Mkdir, step.User) })
	case step.Copy.From != nil:
		source := new(*w.stages[step.Copy.From])
		defer source.close()
		return w.step(ctx, step.Text, []any{step, source.identity()}, func() error { return w.copyFromStage(ctx, *step.Copy, source) })
	}
	inputs := []any{step}
	if err := w.eachSelection(ctx, *step.Copy, func(selection buildcontext.Selection) error { inputs = append(inputs, selection.Digest()); return nil }); err != nil {
		return err
	}
	return w.step(ctx, step.Text, inputs, func() error {
		if err := w.eachSelection(ctx, *step.Copy, func(selection buildcontext.Selection) error { return w.copy(ctx, *step.Copy, selection.Write) }); err != nil {
			return err
		}
		return w.copyInline(ctx, *step.Copy)
	})
}

// eachSelection holds one at a time, since each can be as large as the context's index.
func (b *build) eachSelection(ctx context.Context, c dockerfile.Copy, use func(buildcontext.Selection) error) error {
	for _, pattern := range c.Sources {
		selection, err := b.files.Select(pattern)
		if err == nil && c.Add && selection.Archive != "" {
			err = invalid("ADD of the archive %s is not supported; COPY it, and unpack it in a RUN", selection.Archive)
		}
		if err = cmp.Or(err, context.Cause(ctx)); err == nil {
			err = use(selection)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *bench) makeDirectory(ctx context.Context, path, user string) error {
	_, err := w.MakeDirectory(ctx, w.caller, w.sandbox, api.MakeDirectory{Place: api.Place{Path: path, User: user}})
	return err
}

func (w *bench) writeFile(ctx context.Context, path, mode, content string) error {
	_, err := w.Upload(ctx, w.caller, w.sandbox, Upload{Place: api.Place{Path: path, User: "root"}, Mode: mode, Content: strings.NewReader(content), Size: int64(len(content))})
	return err
}

func (w *bench) runStep(ctx context.Context, user string, run dockerfile.Run) error {
	err := cmp.Or(w.connect(ctx, w.spec.Network), w.makeDirectory(ctx, run.Dir, "root"))
	if err == nil && run.Script != "" {
		run.Argv, err = []string{scriptPath}, w.writeFile(ctx, scriptPath, "755", run.Script)
	}
	if err != nil {
		return err
	}
	return w.run(ctx, api.RunCommand{Argv: run.Argv, Cwd: run.Dir, Env: run.Env, User: user})
}

// run logs a command that must succeed.
func (w *bench) run(ctx context.Context, run api.RunCommand) error {
	w.log.lastWords()
	command, err := w.RunCommand(ctx, w.caller, w.sandbox, run, w.log)
	if err != nil {
		return err
	} else if err := w.judge("the command", command); err != nil {
		return err
	}
	// What it left running could change the disk in a later step, where the cache would not see it.
	return w.SignalCommand(ctx, w.caller, w.sandbox, command.ID, "KILL")
}

// judge explains a command that has not succeeded.
func (b *build) judge(what string, command api.Command) error {
	var outcome string
	switch {
	case command.Reason == api.ReasonSandboxLost:
		return api.Problemf(api.CodeUnavailable, "the build's sandbox ended during %s", what)
	case command.Reason == api.ReasonOOM:
		outcome = "ran out of memory; raise memory_mb"
	case *command.ExitCode == 0:
		return nil
	case b.spec.Network == nil && b.spec.Version == "":
		outcome = fmt.Sprintf("exited with %d, in a build that has no network", *command.ExitCode)
	default:
		outcome = fmt.Sprintf("exited with %d", *command.ExitCode)
	}
	return api.Problemf(api.CodeBuildFailed, "%s %s%s", what, outcome, b.log.lastWords())
}

func (w *bench) copy(ctx context.Context, c dockerfile.Copy, write func(io.Writer) error) error {
	return w.lay(ctx, agent.FileCopy, Upload{Place: api.Place{Path: c.Dest, User: c.Owner}, Mode: c.Chmod}, write)
}

// copyFromStage passes a tar from one guest to another without reading it.
func (w *bench) copyFromStage(ctx context.Context, c dockerfile.Copy, source *bench) error {
	if err := source.open(ctx); err != nil {
		return err
	}
	for _, pattern := range c.Sources {
		if err := w.copy(ctx, c, func(out io.Writer) error {
			return w.download(ctx, w.caller, source.sandbox, agent.FileGather, Download{
				Place: api.Place{Path: pattern, User: "root"}, Tar: true, Begin: func(api.File, string) (io.Writer, error) { return out, nil },
			})
		}); err != nil {
			return err
		}
	}
	return w.copyInline(ctx, c)
}

func (w *bench) copyInline(ctx context.Context, c dockerfile.Copy) error {
	if len(c.Inline) == 0 {
		return nil
	}
	return w.copy(ctx, c, func(out io.Writer) (err error) {
		files := tar.NewWriter(out)
		for _, file := range c.Inline {
			header := &tar.Header{Name: file.Name, Mode: 0o644, Size: int64(len(file.Content)), ModTime: time.Now(), PAXRecords: map[string]string{agent.WholeFileRecord: "1"}}
			if err = cmp.Or(err, files.WriteHeader(header)); err == nil {
				_, err = io.WriteString(files, file.Content)
			}
		}
		return cmp.Or(err, files.Close())
	})
}

// writeDefaults is every build's last step.
func (b *build) writeDefaults(ctx context.Context, w *bench, defaults agent.Defaults) error {
	if err := checkEnv(defaults.Env); err != nil {
		return err
	}
	return w.step(ctx, "Keep ENV, USER and WORKDIR", defaults, func() error { return w.keepDefaults(ctx, defaults) })
}

func (w *bench) keepDefaults(ctx context.Context, defaults agent.Defaults) error {
	// This also proves that the user exists.
	err := w.makeDirectory(ctx, cmp.Or(defaults.WorkDir, "/"), cmp.Or(defaults.User, "root"))
	return cmp.Or(err, w.writeFile(ctx, agent.DefaultsFile, "600", asJSON(defaults)))
}
