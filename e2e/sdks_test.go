package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// The Python SDKs that sdk/install.sh installs.
const (
	oldestPython = "python-2.21"
	newestPython = "python-newest"
)

func installedSDK(t testing.TB, path ...string) string {
	t.Helper()
	installed := filepath.Join(append([]string{Root(), "bin", "sdk"}, path...)...)
	if _, err := os.Stat(installed); err != nil {
		t.Fatalf("%v; `make test-tools` installs E2B's SDKs", err)
	}
	return installed
}

// asE2BUser runs a program after `eval "$(yurt env)"`, with any more variables, and fails the test if it does.
func asE2BUser(t testing.TB, env []string, argv ...string) {
	t.Helper()
	command := exec.Command("sh", slices.Concat([]string{"-c", `eval "$("$0" env)" && exec env "$@" 2>&1`, yurt().Path}, env, argv)...)
	command.Env = slices.Concat(yurt().Env, []string{"HOME=" + t.TempDir(), "NO_PROXY=*", "PYTHONDONTWRITEBYTECODE=1"})
	result := outcomeOf(t, command)
	if t.Log(strings.TrimSpace(result.stdout + result.stderr)); result.code != 0 {
		t.Fatalf("exit %d", result.code)
	}
}

// pytest runs files of sdk/python under one of the SDKs.
func pytest(t testing.TB, sdk string, env []string, files ...string) {
	t.Helper()
	argv := []string{installedSDK(t, sdk, "bin", "python"), "-m", "pytest", "-q", "--tb=short", "--durations=3", "-p", "no:cacheprovider"}
	for _, file := range files {
		argv = append(argv, filepath.Join("sdk", "python", file))
	}
	asE2BUser(t, env, argv...)
}

// nodeTest runs a file of sdk/js.
func nodeTest(t testing.TB, env []string, file string) {
	t.Helper()
	nodeTestOf(t, "js", env, file)
}

// nodeTestOf runs a file of one of sdk's folders, from a copy where its imports are found.
func nodeTestOf(t testing.TB, folder string, env []string, file string) {
	t.Helper()
	dir := t.TempDir()
	Check(t, os.CopyFS(dir, os.DirFS(filepath.Join("sdk", folder))))
	Check(t, os.Symlink(installedSDK(t, folder, "node_modules"), filepath.Join(dir, "node_modules")))
	asE2BUser(t, env, Must(setup.Find("node"))(t), "--test", "--test-reporter=spec", filepath.Join(dir, file))
}
