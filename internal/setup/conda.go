package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// conda installs this conda-forge package in an environment of its own, so that
// one tool's failure or dependencies cannot disturb another.
type conda string

func (c conda) String() string { return "conda-forge (" + string(c) + ")" }

func (conda) unavailable(m *machine) error { return m.lacks("micromamba") }

// An environment embeds its own path, so it cannot be built elsewhere and moved.
// It stays unseen until the links in bin, which are made last.
func (c conda) install(ctx context.Context, in *installer, t tool) error {
	prefix := filepath.Join(in.toolsDir, "conda", t.name)
	if err := errors.Join(mkdirPublic(filepath.Dir(prefix)), os.RemoveAll(prefix)); err != nil {
		return err
	}
	if err := c.create(ctx, in, prefix, t.programs); err != nil {
		return errors.Join(err, os.RemoveAll(prefix))
	}
	for _, program := range t.programs {
		if err := in.publishLink(filepath.Join(prefix, "bin", program), program); err != nil {
			return err
		}
	}
	return nil
}

func (c conda) create(ctx context.Context, in *installer, prefix string, programs []string) error {
	// Files are hard links into the package cache. With a user's cache, that user
	// would own programs that root runs.
	home := filepath.Join(in.scratchDir(), "micromamba")
	env := []string{
		"MAMBA_ROOT_PREFIX=" + home,
		"CONDA_PKGS_DIRS=" + filepath.Join(home, "pkgs"),
		"MAMBA_REGISTER_ENVS=false",
	}
	err := in.run(ctx, env, "micromamba",
		"create", "--yes", "--prefix", prefix, "--override-channels", "-c", "conda-forge", string(c))
	if err != nil {
		return err
	}
	for _, program := range programs {
		if !isExecutable(filepath.Join(prefix, "bin", program)) {
			return fmt.Errorf("the package has no bin/%s", program)
		}
	}
	return makePublic(prefix)
}
