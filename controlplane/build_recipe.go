package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/dockerfile"
	"github.com/yurt-sandbox/yurt/controlplane/recipe"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// cook is a bench that follows a recipe. Unlike a Dockerfile, that cannot be planned
// beforehand, since only the guest can expand its variables.
type cook struct {
	*bench
	config dockerfile.Config
}

// followRecipe returns the version's disk.
func (b *build) followRecipe(ctx context.Context, r recipe.Recipe) (store.Snapshot, dockerfile.Config, error) {
	c, err := b.beginRecipe(ctx, r)
	if err != nil {
		return store.Snapshot{}, dockerfile.Config{}, err
	}
	defer c.close()
	for i, step := range r.Steps {
		b.spec.NoCache = b.spec.NoCache || step.Fresh
		if err := c.take(ctx, fmt.Sprintf("[%d/%d] %s", i+1, len(r.Steps), step), step); err != nil {
			return c.disk, c.config, atStep(i, err)
		}
	}
	if r.Start != "" || r.Ready != "" {
		c.config.Start, c.config.Ready = c.launchCommand(r.Start), c.launchCommand(r.Ready)
	}
	err = c.finish(ctx)
	return c.disk, c.config, err
}

func (b *build) beginRecipe(ctx context.Context, r recipe.Recipe) (*cook, error) {
	name, config, err := b.describeRecipeBase(ctx, r)
	// An image's variables, and a snapshot's, are a stranger's text.
	if err = cmp.Or(err, checkEnv(config.Env)); err != nil {
		return nil, err
	}
	if b.spec.FreeDiskMB > 0 {
		const gib = 1024
		b.spec.Resources.DiskMB = cmp.Or(b.bases[name].disk.Shape.Resources.DiskMB, task.DefaultResources.DiskMB) + (b.spec.FreeDiskMB+gib-1)/gib*gib
	}
	w, err := b.startFrom(ctx, name)
	if err != nil {
		return nil, err
	}
	config.User, config.BuildEnv = recipe.DefaultUser, maps.Collect(maps.All(config.BuildEnv))
	config.Env = maps.Collect(maps.All(config.Env))
	c := &cook{bench: w, config: config}
	if r.Image != "" {
		// The steps then find a guest that has booted from the image, as they would from the cache.
		c.close()
	}
	if r.Template != api.DefaultTemplate {
		err = c.addUser(ctx, "Add the account "+recipe.DefaultUser, recipe.DefaultUser)
	}
	return c, err
}

// describeRecipeBase returns the name that startFrom takes.
func (b *build) describeRecipeBase(ctx context.Context, r recipe.Recipe) (name string, config dockerfile.Config, err error) {
	switch {
	case r.Image == "":
		name = templatePrefix + r.Template
		config, err = b.describe(ctx, name)
		return name, config, err
	case b.spec.HasLogin && b.login == nil:
		return "", config, api.Problemf(api.CodeBuildFailed, "it was interrupted, and the registry's password is not kept for another attempt; build again")
	}
	config, err = b.describeImage(ctx, r.Image)
	// E2B takes only the variables of an image.
	return r.Image, dockerfile.Config{Defaults: agent.Defaults{Env: config.Env}}, err
}

// context is what a step's command runs with.
func (c *cook) context() agent.Defaults {
	env := maps.Clone(c.config.Env)
	maps.Copy(env, c.config.BuildEnv)
	if path, set := env["PATH"]; set {
		// E2B's builds find the usual tools whatever the variable says.
		env["PATH"] = path + ":" + dockerfile.DefaultPath
	}
	return agent.Defaults{User: c.config.User, WorkDir: c.config.WorkDir, Env: env}
}

func (c *cook) launchCommand(line string) dockerfile.Command {
	if line == "" {
		return dockerfile.Command{}
	}
	return dockerfile.Command{Argv: recipe.Shell(line), Title: line, As: new(c.context())}
}

// finish is one step, since each costs a snapshot.
func (c *cook) finish(ctx context.Context) error {
	defaults, script := c.config.Defaults, recipe.Finish()
	return c.step(ctx, "Prepare it for "+recipe.DefaultUser, []any{script, defaults, c.spec.FreeDiskMB}, func() error {
		if err := c.run(ctx, api.RunCommand{Argv: script, User: "root", Cwd: "/"}); err != nil {
			return err
		}
		if c.spec.FreeDiskMB > 0 {
			c.checkFreeDisk(ctx)
		}
		return c.keepDefaults(ctx, defaults)
	})
}

// checkFreeDisk only warns, since E2B's SDKs promise no more than an attempt.
func (c *cook) checkFreeDisk(ctx context.Context) {
	usage, err := c.SandboxUsage(ctx, c.caller, c.sandbox)
	if err != nil || usage.Guest == nil {
		c.log.note("Warning: the build's sandbox did not say how much of its disk is free")
	} else if free := (usage.Guest.DiskLimitBytes - usage.Guest.DiskBytes) >> 20; free < int64(c.spec.FreeDiskMB) {
		c.log.note("Warning: the steps left %d MiB of the disk free, and %d were asked for", free, c.spec.FreeDiskMB)
	}
}
