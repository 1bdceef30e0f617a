// Package dist_test installs Yurt as a user would, away from the checkout, and runs it.
package dist_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/e2e/testnet"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/version"
)

var (
	// top is where the tests work. It is also $TOP in their scripts.
	top string
	// lifeline closes when this process ends.
	lifeline io.Closer = io.NopCloser(nil)
)

func TestMain(m *testing.M) {
	if os.Getenv("YURT_TEST_FLEET") == "" {
		fmt.Println("`make fleet` runs these")
		return
	}
	code, err := isolated(m.Run)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// isolated gives the tests loopback alone, and keeps what they install from this machine.
func isolated(run func() int) (code int, err error) {
	if err := Require(); err != nil {
		return 0, err
	}
	if err := testnet.Isolate(); err != nil {
		return 0, err
	}
	if top, err = TempDir("yurt-dist"); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(top), lifeline.Close()) }()
	if err := os.Chmod(top, 0o755); err != nil {
		return 0, err
	}
	// An empty /run also hides this machine's systemd from the package's scripts.
	if err := unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"); err != nil {
		return 0, err
	}
	for _, dir := range []string{"/etc", "/usr", "/var/lib", "/var/log"} {
		upper, work := "/run/upper"+dir, "/run/work"+dir
		if err := errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o700),
			unix.Mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", dir, upper, work))); err != nil {
			return 0, fmt.Errorf("lay an overlay on %s: %w", dir, err)
		}
	}
	// Takes the stack down if this process dies without doing so, as on a timeout or Ctrl-C.
	watchdog := exec.Command("sh", "-c", `read -r _; [ -d "$1" ] && "$0" down --state-dir "$1/state" && rm -rf --one-file-system "$1"`, filepath.Join(BinDir(), "yurt"), top)
	watchdog.SysProcAttr = &unix.SysProcAttr{Setsid: true}
	if lifeline, err = watchdog.StdinPipe(); err != nil {
		return 0, err
	}
	if err := watchdog.Start(); err != nil {
		return 0, err
	}
	return run(), nil
}

func try(script string, args ...string) (string, error) {
	command := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	command.Dir = top
	command.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "YURT_URL=") || strings.HasPrefix(entry, "YURT_API_KEY=")
	}), "TOP="+top, "YURT_STATE_DIR="+filepath.Join(top, "state"), "VERSION="+version.Number, "GOPROXY=off",
		"GIT_CONFIG_GLOBAL="+filepath.Join(top, "gitconfig"))
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s%s", script, err, output, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	return Must(try(script, args...))(t)
}

// up brings a stack up with that program, and sees a command run under another kernel.
func up(t *testing.T, yurt string) {
	t.Helper()
	t.Cleanup(func() { sh(t, `"$1" down; rm -rf --one-file-system state`, filepath.Join(BinDir(), "yurt")) })
	sh(t, `"$1" setup; "$1" up --hypervisor qemu --code-interpreter=false`, yurt)
	Equal(t, "the answer", sh(t, `"$1" run -- python3 -c 'print(6*7)'`, yurt), "42")
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	Equal(t, "that the sandbox has the host's kernel", sh(t, `"$1" run -- `+bootID, yurt) == sh(t, bootID), false)
}
