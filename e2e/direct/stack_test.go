// Package direct_test drives a stack in direct mode, on a machine that seems to have no Nomad and no Consul.
package direct_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/proc"
	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestMain(m *testing.M) {
	if err := Require(); err != nil {
		log.Fatal(err)
	}
	if err := testnet.Isolate(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// machine is a stack, and all that it can reach.
type machine struct {
	*api.Client
	top, dir string
	world    *testnet.Net
	// hidden has the programs that are covered over.
	hidden []string
}

func newMachine(t *testing.T) *machine {
	m := &machine{top: Must(TempDir("yurt-direct"))(t), world: Must(testnet.Start())(t)}
	m.dir = filepath.Join(m.top, "state")
	Check(t, errors.Join(os.Chmod(m.top, 0o755), os.WriteFile(filepath.Join(m.top, "origins.pem"), m.world.Root, 0o644)))
	for _, program := range []string{"nomad", "consul"} {
		for path, err := setup.Find(program); err == nil; path, err = setup.Find(program) {
			Check(t, unix.Mount(os.DevNull, path, "", unix.MS_BIND, ""))
			m.hidden = append(m.hidden, path)
		}
	}

	// This takes the stack down when its input closes, however the test ends.
	down := m.command("down")
	janitor := exec.Command("sh", "-c", `read -r _; "$0" down && rm -rf --one-file-system "$1"`, down.Path, m.top)
	janitor.Env, janitor.SysProcAttr = down.Env, &syscall.SysProcAttr{Setsid: true}
	lifeline := Must(janitor.StdinPipe())(t)
	Check(t, janitor.Start())
	t.Cleanup(func() {
		if logs, _ := filepath.Glob(filepath.Join(m.dir, "logs", "*")); t.Failed() {
			for _, path := range logs {
				text, _ := os.ReadFile(path)
				t.Logf("%s ends with:\n%s", filepath.Base(path), text[max(0, len(text)-2500):])
			}
		}
		Check(t, errors.Join(lifeline.Close(), janitor.Wait()))
	})
	return m
}

func (m *machine) command(args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(BinDir(), "yurt"), args...)
	command.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "YURT_URL=") || strings.HasPrefix(entry, "YURT_API_KEY=") || strings.HasPrefix(entry, "YURT_UPSTREAM_PROXY=")
	}), "YURT_STATE_DIR="+m.dir)
	return command
}

func succeed(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", command, err, output)
	}
	return string(output)
}

func (m *machine) yurt(t *testing.T, args ...string) string {
	t.Helper()
	return succeed(t, m.command(args...))
}

func (m *machine) stack(t *testing.T) *stack.Stack { return Must(stack.Open(m.dir))(t) }

func (m *machine) create(t *testing.T, request api.CreateSandbox) string {
	t.Helper()
	return Must(m.CreateSandbox(t.Context(), request))(t).ID
}

// sh returns the output of a script that must succeed.
func (m *machine) sh(t *testing.T, id, script string) string {
	t.Helper()
	return strings.TrimSpace(m.yurt(t, "exec", id, "--", "sh", "-c", script))
}

// mark starts a process in a sandbox and writes a file. The result checks that both are still there.
func (m *machine) mark(t *testing.T, id string) (check func(t *testing.T, id string)) {
	t.Helper()
	Must(m.Run(t.Context(), id, api.RunCommand{Cmd: "echo $$ >/root/pid; exec sleep 12345", Background: true}))(t)
	m.sh(t, id, "until [ -s /root/pid ]; do sleep 0.1; done")
	return func(t *testing.T, id string) {
		t.Helper()
		Equal(t, "the marked process", m.sh(t, id, `tr '\0' ' ' </proc/$(cat /root/pid)/cmdline`), "sleep 12345")
	}
}

// awaitPools takes each pool as NAME WARM/TARGET.
func (m *machine) awaitPools(t *testing.T, want ...string) {
	t.Helper()
	Eventually(t, func() error {
		pools, err := m.Pools(t.Context())
		var got []string
		for _, pool := range pools {
			got = append(got, fmt.Sprintf("%s %d/%d", pool.Name, pool.Warm, pool.Target))
		}
		if !slices.Equal(got, want) {
			return errors.Join(fmt.Errorf("the pools are %+v, want %v", pools, want), err)
		}
		return nil
	})
}

func (m *machine) awaitRunning(t *testing.T, id string) {
	t.Helper()
	Eventually(t, func() error {
		sandbox, err := m.Sandbox(t.Context(), id)
		if sandbox.State != api.StateRunning {
			return errors.Join(fmt.Errorf("the sandbox is %+v", sandbox), err)
		}
		return nil
	})
}

func (m *machine) vms(t *testing.T) []int { return ProcessesOf(m.stack(t).FirstUID(), slot.UIDCount) }

func (m *machine) pids(t *testing.T) map[string]int {
	pids := map[string]int{}
	for _, process := range m.stack(t).Status(t.Context()).Processes {
		pids[process.Name] = process.PID
	}
	return pids
}

func wantCode(t *testing.T, err error, code api.Code) {
	t.Helper()
	Equal(t, fmt.Sprintf("the code of %q", err), api.CodeOf(err), code)
}

func kill(t *testing.T, pid int) {
	t.Helper()
	process := Must(proc.Open(Must(proc.Identify(pid))(t)))(t)
	process.Signal(syscall.SIGKILL)
	<-process.Done()
}
