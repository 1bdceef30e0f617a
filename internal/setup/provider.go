package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A provider is one of HashiCorp's for Terraform. Either route leaves it in the
// layout of a filesystem mirror, and links to it from bin like any program.
type provider struct{ name, version string }

func terraformProvider(p Purpose, name, version string) tool {
	wanted := provider{name, version}
	return tool{
		name: wanted.program(), programs: []string{wanted.program()}, purpose: p,
		routes: []route{condaProvider{wanted}, downloadedProvider{wanted}},
		vet: func(path string) error {
			_, err := mirrorOf(path)
			return err
		},
	}
}

func (p provider) program() string { return "terraform-provider-" + p.name }

// ProviderMirror returns a directory from which `terraform init -plugin-dir` takes
// the named provider, such as "vault", with no network.
func ProviderMirror(name string) (string, error) {
	path, err := Find(provider{name: name}.program())
	if err != nil {
		return "", err
	}
	return mirrorOf(path)
}

// mirrorOf takes MIRROR/HOST/hashicorp/NAME/VERSION/PLATFORM/PROGRAM, or a link to it.
func mirrorOf(program string) (string, error) {
	path, err := filepath.EvalSymlinks(program)
	if err != nil {
		return "", err
	}
	parts := strings.Split(path, "/")
	host := len(parts) - 6
	if host < 2 || parts[host+1] != "hashicorp" {
		return "", errors.New("not in a Terraform filesystem mirror")
	}
	return strings.Join(parts[:host], "/"), nil
}

// installIn has fill put a mirror at the given place within a new directory.
func (p provider) installIn(in *installer, dir, mirror string, fill func() error) (err error) {
	if err := errors.Join(mkdirPublic(filepath.Dir(dir)), os.RemoveAll(dir)); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	if err := fill(); err != nil {
		return err
	}
	found, _ := filepath.Glob(filepath.Join(dir, mirror, "*", "hashicorp", p.name, p.version, "*", p.program()+"*"))
	if len(found) != 1 {
		return fmt.Errorf("it left %d copies of version %s, not one", len(found), p.version)
	}
	return in.publishLink(found[0], p.program())
}

type condaProvider struct{ provider }

func (c condaProvider) spec() conda { return conda(c.program() + "=" + c.version) }

func (c condaProvider) String() string { return c.spec().String() }

func (c condaProvider) unavailable(m *machine) error { return c.spec().unavailable(m) }

func (c condaProvider) install(ctx context.Context, in *installer, t tool) error {
	prefix := filepath.Join(in.toolsDir, "conda", t.name)
	return c.installIn(in, prefix, "plugins", func() error { return c.spec().create(ctx, in, prefix, nil) })
}

// downloadedProvider leaves the download to Terraform, which checks its signature.
type downloadedProvider struct{ provider }

func (d downloadedProvider) String() string {
	return fmt.Sprintf("terraform init (hashicorp/%s %s)", d.name, d.version)
}

func (downloadedProvider) unavailable(m *machine) error {
	if m.noDownloads {
		return errNoDownloads
	}
	return m.lacks("terraform")
}

func (d downloadedProvider) install(ctx context.Context, in *installer, t tool) error {
	dir := filepath.Join(in.toolsDir, "terraform", t.name)
	return d.installIn(in, dir, ".terraform/providers", func() error {
		config := fmt.Appendf(nil, `{"terraform": {"required_providers": {%q: {"source": "hashicorp/%[1]s", "version": %q}}}}`, d.name, d.version)
		if err := errors.Join(mkdirPublic(dir), os.WriteFile(filepath.Join(dir, "main.tf.json"), config, 0o644)); err != nil {
			return err
		}
		env := []string{"CHECKPOINT_DISABLE=1", "TF_DATA_DIR=", "TF_PLUGIN_CACHE_DIR="}
		if err := in.run(ctx, env, "terraform", "-chdir="+dir, "init", "-input=false", "-no-color"); err != nil {
			return err
		}
		return makePublic(dir)
	})
}
