// Package packertest runs Packer on the repository's templates.
package packertest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/testenv"
)

// Templates returns a copy of packer/ that the installed Packer can read.
func Templates(t testing.TB) string {
	dir := t.TempDir()
	testenv.Check(t, os.CopyFS(dir, os.DirFS(filepath.Join(testenv.Root(), "packer"))))
	// Debian's has the builders built in, and predates the block that asks for them.
	if version := testenv.Must(Command(t, "version").Output())(t); strings.HasPrefix(string(version), "Packer v1.6.") {
		testenv.Check(t, os.Remove(filepath.Join(dir, "plugins.pkr.hcl")))
	}
	return dir
}

// Command is Packer, at a low priority, with no update check and no search for a cloud's credentials.
func Command(t testing.TB, args ...string) *exec.Cmd {
	command := exec.Command("nice", append([]string{"-n", "15", testenv.Must(setup.Find("packer"))(t)}, args...)...)
	command.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1", "AWS_EC2_METADATA_DISABLED=true", "PACKER_NO_COLOR=1", "PACKER_CACHE_DIR="+t.TempDir())
	return command
}
