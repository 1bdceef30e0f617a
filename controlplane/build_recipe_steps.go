package controlplane

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/buildcontext"
	"github.com/yurt-sandbox/yurt/controlplane/dockerfile"
	"github.com/yurt-sandbox/yurt/controlplane/recipe"
)

func (c *cook) take(ctx context.Context, title string, step recipe.Step) error {
	switch {
	case step.Run != nil:
		as := c.context()
		run := api.RunCommand{Argv: recipe.Shell(step.Run.Line), User: cmp.Or(step.Run.User, as.User), Cwd: as.WorkDir, Env: as.Env}
		return c.step(ctx, title, []any{run, c.spec.Network}, func() error {
			if err := c.connect(ctx, c.spec.Network); err != nil {
				return err
			}
			return c.run(ctx, run)
		})
	case step.Copy != nil:
		return c.copyFiles(ctx, title, *step.Copy)
	case step.WorkDir != "":
		return c.changeFolder(ctx, title, step.WorkDir)
	case step.User != "":
		c.config.User = step.User
		return c.addUser(ctx, title, step.User)
	default:
		c.log.note("=> %.200s", title)
		return c.setVariables(ctx, step.Env)
	}
}

func (c *cook) addUser(ctx context.Context, title, user string) error {
	name, _, _ := strings.Cut(user, ":")
	if name == "root" || strings.Trim(name, "0123456789") == "" {
		c.log.note("=> %.200s", title)
		return nil
	}
	run := api.RunCommand{Argv: recipe.AddUser(name), User: "root", Cwd: "/"}
	return c.step(ctx, title, run, func() error { return c.run(ctx, run) })
}

func (c *cook) setVariables(ctx context.Context, variables []recipe.Variable) error {
	values := make([]string, len(variables))
	for i, variable := range variables {
		values[i] = variable.Value
	}
	values, err := c.expand(ctx, values...)
	for i, value := range values {
		c.config.BuildEnv[variables[i].Name] = value
	}
	return cmp.Or(err, checkEnv(c.context().Env))
}

func (c *cook) changeFolder(ctx context.Context, title, folder string) error {
	expanded, err := c.expand(ctx, folder)
	if err != nil {
		return err
	}
	if folder = path.Clean(expanded[0]); !path.IsAbs(folder) {
		folder = path.Join("/", c.config.WorkDir, folder)
	}
	c.config.WorkDir = folder
	return c.step(ctx, title, dockerfile.Step{User: c.config.User, Mkdir: folder}, func() error { return c.makeDirectory(ctx, folder, c.config.User) })
}

func (c *cook) copyFiles(ctx context.Context, title string, files recipe.Copy) error {
	expanded, err := c.expand(ctx, files.Dest)
	if err != nil {
		return err
	}
	source := buildcontext.Subtree{Root: files.Root(), Open: func() io.Reader { return c.store.ReadBuildContext(ctx, c.spec.Files[files.Hash]) }}
	digest, err := source.Digest()
	if err != nil {
		return err
	}
	place := dockerfile.Copy{Dest: expanded[0], Owner: cmp.Or(files.Owner, c.config.User), Chmod: files.Mode}
	return c.step(ctx, title, []any{place, digest, c.config.User, c.config.WorkDir}, func() (err error) {
		if place.Dest, err = c.absolute(ctx, place.Dest); err != nil {
			return err
		}
		return c.copy(ctx, place, source.Write)
	})
}

// absolute starts a relative path at the current folder, or else the current user's home. One that must be a folder ends in a slash.
func (c *cook) absolute(ctx context.Context, name string) (string, error) {
	start := c.config.WorkDir
	if path.IsAbs(name) {
		start = "/"
	} else if start == "" {
		home, err := c.StatFile(ctx, c.caller, c.sandbox, api.Place{Path: "~/", User: c.config.User})
		if err != nil {
			return "", err
		}
		start = home.Path
	}
	joined := path.Join("/", start, name)
	if last := path.Base(name); joined != "/" && (strings.HasSuffix(name, "/") || last == "." || last == "..") {
		joined += "/"
	}
	return joined, nil
}

// expand has root's shell expand the words' variables, if they have any.
func (c *cook) expand(ctx context.Context, words ...string) ([]string, error) {
	if !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "$") }) {
		return words, nil
	}
	if err := c.open(ctx); err != nil {
		return nil, err
	}
	env := maps.Clone(c.config.Env)
	maps.Copy(env, c.config.BuildEnv)
	var output Collector
	command, err := c.RunCommand(ctx, c.caller, c.sandbox, api.RunCommand{Argv: recipe.Shell(recipe.Expand(words)), User: "root", Cwd: "/", Env: env}, &output)
	if err != nil {
		return nil, err
	} else if command.ExitCode == nil {
		return nil, c.judge("the expansion of variables", command)
	}
	expanded, ok := recipe.Expanded(string(output.stdout), len(words))
	if !ok {
		return nil, api.Problemf(api.CodeBuildFailed, "the shell could not expand its variables: %.300q", output.stderr)
	}
	return expanded, checkText("what its variables expand to", strings.Join(expanded, " "))
}
