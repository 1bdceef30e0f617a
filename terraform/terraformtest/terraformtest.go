// Package terraformtest runs real Terraform on a copy of the terraform folder, with
// the providers that `yurt setup` installed and no network.
package terraformtest

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv" //nolint:revive // This is test code.
)

// Module is an initialised copy of one module, with a state of its own.
type Module struct {
	Dir          string
	command, env []string
}

// Init copies the terraform folder, and initialises the module at dir within it.
func Init(t testing.TB, dir string, providers ...string) *Module {
	t.Helper()
	source, root := filepath.Join(Root(), "terraform"), t.TempDir()
	Check(t, fs.WalkDir(os.DirFS(source), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".terraform":
			return fs.SkipDir
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(root, path), 0o700)
		// An operator may have applied the module in this checkout.
		case strings.HasPrefix(entry.Name(), ".") || strings.Contains(path, ".tfstate") || strings.Contains(path, ".tfvars"):
			return nil
		}
		return os.WriteFile(filepath.Join(root, path), Must(os.ReadFile(filepath.Join(source, path)))(t), 0o600)
	}))
	m := &Module{
		Dir: filepath.Join(root, dir), command: []string{Must(setup.Find("terraform"))(t)},
		// Nothing else is inherited: the user's VAULT_* and AWS_* are for real servers.
		env: []string{"HOME=" + root, "PATH=" + os.Getenv("PATH"), "CHECKPOINT_DISABLE=1", "AWS_EC2_METADATA_DISABLED=true", "TF_INPUT=0", "TF_CLI_ARGS=-no-color"},
	}
	args := []string{"init", "-backend=false"}
	for _, provider := range providers {
		args = append(args, "-plugin-dir="+Must(setup.ProviderMirror(provider))(t))
	}
	Must(m.Run(args...))(t)
	return m
}

// Servers are what the platform module configures. The tokens are an operator's.
type Servers struct {
	VaultAddress, VaultToken   string
	ConsulAddress, ConsulToken string
	// CAFile is for addresses that start with https://.
	CAFile string
	// Within goes before each command, as in {"ip", "netns", "exec", NAME}.
	Within []string
}

// ApplyPlatform applies terraform/platform with these variables.
func ApplyPlatform(t testing.TB, servers Servers, variables map[string]any) *Module {
	t.Helper()
	m := Init(t, "platform", "vault", "consul")
	m.command = slices.Concat(servers.Within, m.command)
	m.env = append(m.env,
		"VAULT_ADDR="+servers.VaultAddress, "VAULT_TOKEN="+servers.VaultToken, "VAULT_CACERT="+servers.CAFile,
		"CONSUL_HTTP_ADDR="+servers.ConsulAddress, "CONSUL_HTTP_TOKEN="+servers.ConsulToken, "CONSUL_CACERT="+servers.CAFile)
	m.Apply(t, variables)
	return m
}

// Apply applies the module, and keeps the variables for later commands.
func (m *Module) Apply(t testing.TB, variables map[string]any) {
	t.Helper()
	Check(t, os.WriteFile(filepath.Join(m.Dir, "terraform.tfvars.json"), Must(json.Marshal(variables))(t), 0o600))
	Must(m.Run("apply", "-auto-approve"))(t)
}

// WantCleanPlan fails the test if another apply would change anything.
func (m *Module) WantCleanPlan(t testing.TB) {
	t.Helper()
	Must(m.Run("plan", "-detailed-exitcode"))(t)
}

// Run returns Terraform's output, which an error has too.
func (m *Module) Run(args ...string) (string, error) {
	command := exec.Command(m.command[0], slices.Concat(m.command[1:], args)...)
	command.Dir, command.Env = m.Dir, m.env
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("terraform %s: %w\n%s", args[0], err, output)
	}
	return string(output), err
}
