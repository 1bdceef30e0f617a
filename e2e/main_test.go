// Package e2e_test drives a whole stack of its own, as a user would. A test is parallel
// only if it disturbs no service, empties no cache and counts nothing but its own.
package e2e_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

// owner stands for the user who ran `sudo yurt up`.
const owner = 904_000_000

var (
	// top holds the stack and whatever else the tests make.
	top    string
	local  *stack.Stack
	access stack.Access
	client *api.Client
	// world is all that the stack and its guests can reach.
	world *testnet.Net
	// lifeline closes when this process ends.
	lifeline io.Closer = io.NopCloser(nil)
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(bareProxyEnv); dir != "" {
		log.Fatal(serveBareProxy(dir))
	}
	code, err := withStack(m.Run)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// The space makes the stack take the way that awkward paths do.
func stateDir() string { return filepath.Join(top, "state dir") }

func withStack(run func() int) (code int, err error) {
	if err := Require(); err != nil {
		return 0, err
	}
	if err := testnet.Isolate(); err != nil {
		return 0, err
	}
	if world, err = testnet.Start(); err != nil {
		return 0, err
	}
	if top, err = TempDir("yurt-e2e"); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, tearDown(code != 0 || err != nil)) }()
	if err := prepareTop(); err != nil {
		return 0, err
	}
	if err := startWatchdog(); err != nil {
		return 0, err
	}
	if err := up(
		// Its own test turns it on.
		"--code-interpreter=false",
		"--resolver", world.Address, "--upstream-ca", filepath.Join(top, "origins.pem"), "--allow-private", testnet.OpenedRange, "--allow-private", "127.0.0.1",
		"--allow-private", testnet.Private+":8080@default/default", "--allow-private", testnet.Private+":8443@default/other",
	); err != nil {
		return 0, err
	}
	if local, err = stack.Open(stateDir()); err != nil {
		return 0, err
	}
	if access, err = local.Access(); err != nil {
		return 0, err
	}
	client = access.Client()
	return run(), nil
}

func prepareTop() error {
	// One test fills the VMs' disk, which therefore must be the stack's own image
	// and never the machine's. The nested host's disk is already a scratch one.
	if clones, _ := disk.CanClone(top); clones && Hypervisor() == task.QEMU {
		if err := unix.Mount("tmpfs", top, "tmpfs", 0, "size=8g"); err != nil {
			return err
		}
	}
	races := filepath.Join(top, "races")
	return errors.Join(os.WriteFile(filepath.Join(top, "origins.pem"), world.Root, 0o644), os.Chmod(top, 0o755), os.Mkdir(races, 0o700), os.Chmod(races, os.ModeSticky|0o777))
}

// startWatchdog takes the stack down if this process dies without doing so, as it
// does on a timeout, a panic or Ctrl-C.
func startWatchdog() error {
	down := yurt("down")
	watchdog := exec.Command("sh", "-c", `read -r _; [ -d "$1" ] && "$0" down && rm -rf --one-file-system "$1"`, down.Path, top)
	watchdog.Env, watchdog.SysProcAttr = down.Env, &syscall.SysProcAttr{Setsid: true}
	var err error
	if lifeline, err = watchdog.StdinPipe(); err != nil {
		return err
	}
	return watchdog.Start()
}

func up(flags ...string) error {
	command := yurt(append([]string{"up", "--hypervisor", Hypervisor()}, flags...)...)
	command.Env = append(command.Env, "SUDO_UID="+strconv.Itoa(owner))
	command.Stderr = os.Stderr
	return command.Run()
}

func tearDown(failed bool) error {
	if output, err := yurt("down").CombinedOutput(); err != nil {
		return fmt.Errorf("yurt down: %w: %s", err, output)
	}
	var errs []error
	races, _ := filepath.Glob(filepath.Join(top, "races", "*"))
	for _, path := range races {
		report, _ := os.ReadFile(path)
		errs = append(errs, fmt.Errorf("a service reported a data race:\n%s", report))
	}
	if logs, _ := filepath.Glob(filepath.Join(stateDir(), "logs", "*")); failed {
		for _, path := range logs {
			text, _ := os.ReadFile(path)
			fmt.Printf("--- the end of %s\n%s\n", filepath.Base(path), text[max(0, len(text)-2500):])
		}
	}
	return errors.Join(append(errs, volume.Unmount(top), os.RemoveAll(top), lifeline.Close())...)
}

// cleanEnv leaves out whatever would point a program at some other stack.
func cleanEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc([]string{"YURT_URL=", "YURT_API_KEY=", "YURT_DATABASE_URL=", "YURT_UPSTREAM_PROXY=", "NOMAD_", "CONSUL_", "VAULT_", "E2B_"},
			func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

func yurt(args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(BinDir(), "yurt"), args...)
	command.Env = append(cleanEnv(), "YURT_STATE_DIR="+stateDir(), "GORACE=atexit_sleep_ms=0 log_path="+filepath.Join(top, "races", "race"))
	return command
}

type outcome struct {
	stdout, stderr string
	code           int
}

func outcomeOf(t testing.TB, command *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = cmp.Or(command.Stdout, io.Writer(&stdout)), &stderr
	if _, exited := errors.AsType[*exec.ExitError](command.Run()); !exited && command.ProcessState == nil {
		t.Fatalf("%s did not start", command)
	}
	return outcome{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

func outputOf(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	result := outcomeOf(t, command)
	if result.code != 0 {
		t.Fatalf("%s: exit %d: %s%s", command, result.code, result.stdout, result.stderr)
	}
	return strings.TrimSpace(result.stdout)
}
