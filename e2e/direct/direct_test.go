package direct_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/monitor/monitortest"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// A guest of 256 MiB reserves 320, so this holds three. Both pools have that size, which saves a boot.
const limitMB = "1000"

func TestDirectMode(t *testing.T) {
	m := newMachine(t)
	m.yurt(t, "up", "--direct", "--hypervisor", Hypervisor(), "--code-interpreter=false", "--memory-limit-mb", limitMB,
		"--pool", "base,memory_mb=256,warm=1", "--pool", "idle,memory_mb=256",
		"--resolver", m.world.Address, "--upstream-ca", filepath.Join(m.top, "origins.pem"))
	m.Client = Must(m.stack(t).Access())(t).Client()
	m.awaitPools(t, "base 1/1", "idle 2/2")

	type step struct {
		name string
		run  func(*testing.T)
	}
	steps := []step{
		{"nothing asks for Nomad or Consul", m.testReports},
		{"bad settings are refused", m.testRefusals},
		{"admission", m.testAdmission},
		{"another size, a volume and a fork", m.testShapes},
		{"backup and restore", m.testBackup},
	}
	if Soak() {
		steps = append(steps, step{"templates", m.testTemplates}, step{"a change of mode", m.testChangeOfMode})
	}
	for _, step := range append(steps, step{"changing pools", m.testPools}) {
		if !t.Run(step.name, func(t *testing.T) { step.run(t); m.deleteAll(t) }) {
			return
		}
	}
}

// deleteAll also waits until nothing is left but the warm slots.
func (m *machine) deleteAll(t *testing.T) {
	for _, sandbox := range Must(m.Sandboxes(t.Context(), api.SandboxFilter{}))(t).Items {
		Check(t, m.DeleteSandbox(t.Context(), sandbox.ID))
	}
	local, pids := m.stack(t), m.pids(t)
	Eventually(t, func() error {
		pools, err := m.Pools(t.Context())
		target, warm := 0, 0
		for _, pool := range pools {
			target, warm = target+pool.Target, warm+pool.Warm
		}
		glob := func(pattern string) int { return len(Must(filepath.Glob(pattern))(t)) }
		groups := string(local.Cgroup()) + "/????????????????/cgroup.procs"
		for what, count := range map[string]int{
			"warm slots":         warm,
			"VMs":                len(m.vms(t)),
			"slot folders":       glob(local.VMs().Slots() + "/*"),
			"cgroups":            glob("/sys/fs/cgroup/"+groups) + glob("/sys/fs/cgroup/memory/"+groups),
			"network namespaces": len(NamespacesHeld(pids[stack.Driver], pids[stack.Gateway])),
		} {
			if count != target {
				err = errors.Join(err, fmt.Errorf("there are %d %s, not %d", count, what, target))
			}
		}
		return err
	})
}

func (m *machine) testReports(t *testing.T) {
	for _, command := range []string{"status", "doctor", "env"} {
		report := strings.ReplaceAll(strings.ToLower(m.yurt(t, command)), "nomad-driver-yurt", "")
		if strings.Contains(report, "nomad") || strings.Contains(report, "consul") {
			t.Errorf("yurt %s says:\n%s", command, report)
		}
	}
	Contains(t, "the status", m.yurt(t, "status"), "Direct mode, with "+limitMB+" MiB")
	for _, process := range []string{stack.Control, stack.Host, stack.Gateway, stack.Driver} {
		url := m.stack(t).MetricsURL(process)
		Contains(t, "the status as JSON", m.yurt(t, "status", "--json"), url)
		monitortest.AwaitPositive(t, url, "yurt_ready")
		dependencies := Must(monitortest.Get(url))(t)["yurt_dependency_up"].String()
		Equal(t, "whether "+process+" reports on Nomad or Consul", strings.Contains(dependencies, "nomad") || strings.Contains(dependencies, "consul"), false)
	}
	var privileged []string
	for name, pid := range m.pids(t) {
		if strings.HasPrefix(Status(fmt.Sprint("/proc/", pid), "Uid"), "0 ") {
			privileged = append(privileged, name)
		}
	}
	slices.Sort(privileged)
	Equal(t, "root's processes", fmt.Sprint(privileged), "[driver supervisor]")
}

func (m *machine) testRefusals(t *testing.T) {
	settings := func() string { return string(Must(os.ReadFile(filepath.Join(m.dir, "stack.json")))(t)) }
	before := settings()
	for flag, cause := range map[string]string{
		"--direct=false":             "nomad: not installed",
		"--memory-limit-mb=-1":       "cannot be negative",
		"--memory-limit-mb=300":      "needs 320 MiB, and the limit is 300",
		"--pool=warm=3":              "name comes first",
		"--pool=":                    "needs a name",
		"--pool=auto-x":              "reserved",
		"--pool=Big":                 "lowercase",
		"--pool=big,memory=1":        `"memory" is not one of`,
		"--pool=big,warm":            "needs a value",
		"--pool=big,warm=two":        "whole number",
		"--pool=big,vcpus=0":         "at least 1",
		"--pool=big,vcpus=33":        "from 1 to 32",
		"--pool=big,warm_max=1":      "from 2 to",
		"--pool=big,template=../etc": "lowercase",
		"--remove-pool=base":         "built in",
		"--remove-pool=other":        `no pool "other"`,
	} {
		output, err := m.command("up", flag).CombinedOutput()
		Equal(t, "success with "+flag, err == nil, false)
		Contains(t, "the answer to "+flag, string(output), cause)
	}
	Equal(t, "the settings", settings(), before)
}

func (m *machine) testAdmission(t *testing.T) {
	ctx := t.Context()
	once := *m.Client
	once.Patience = -1
	_, err := once.CreateSandbox(ctx, api.CreateSandbox{Resources: api.Resources{MemoryMB: 1024}})
	wantCode(t, err, api.CodeNoCapacity)
	Contains(t, "the error", fmt.Sprint(err), "could give 936")

	// The last two need what the idle pool holds.
	first, second, third := m.create(t, api.CreateSandbox{}), m.create(t, api.CreateSandbox{}), m.create(t, api.CreateSandbox{})
	check := m.mark(t, first)
	m.awaitPools(t, "base 0/1", "idle 0/2")
	wantFull := func() {
		t.Helper()
		Eventually(t, func() error {
			_, err := once.CreateSandbox(ctx, api.CreateSandbox{WaitSeconds: new(1.0)})
			if err == nil {
				t.Fatal("a fourth sandbox was admitted")
			} else if api.CodeOf(err) == api.CodeNoCapacity && strings.Contains(err.Error(), "hold 960 of its 1000 MiB") {
				return nil
			}
			return err
		})
	}
	wantFull()

	vms := m.vms(t)
	Equal(t, "the number of VMs", len(vms), 3)
	kill(t, m.pids(t)[stack.Driver])
	check(t, first)
	wantFull()
	pids := m.pids(t)
	for _, name := range []string{stack.Supervisor, stack.Driver, stack.Gateway, stack.Host, stack.Control} {
		kill(t, pids[name])
	}
	Contains(t, "the report of up", m.yurt(t, "up"), "the memory limit allows no more")
	check(t, first)
	wantFull()
	Equal(t, "the VMs after the kills", fmt.Sprint(m.vms(t)), fmt.Sprint(vms))

	m.yurt(t, "suspend", first)
	m.create(t, api.CreateSandbox{})
	_, err = once.WakeSandbox(ctx, first, api.Wake{WaitSeconds: new(1.0)})
	wantCode(t, err, api.CodeNoCapacity)
	m.yurt(t, "rm", second, third)
	m.yurt(t, "wake", first)
	check(t, first)
}

func (m *machine) testShapes(t *testing.T) {
	// Each of these fits only once warm slots have given way.
	size, mounts := api.Resources{MemoryMB: 384}, []api.Mount{{Name: "data", Path: "/data"}}
	Must(m.CreateVolume(t.Context(), api.CreateVolume{Name: "data", SizeMB: 64}))(t)
	writer := m.create(t, api.CreateSandbox{Resources: size, Volumes: mounts})
	m.sh(t, writer, "echo kept >/data/file")
	m.yurt(t, "rm", writer)
	reader := m.create(t, api.CreateSandbox{Volumes: mounts})
	Equal(t, "the volume's file", m.sh(t, reader, "cat /data/file"), "kept")
	m.yurt(t, "rm", reader)

	parent := m.create(t, api.CreateSandbox{Resources: size})
	check := m.mark(t, parent)
	check(t, Must(m.ForkSandbox(t.Context(), parent, api.Fork{Count: 1}))(t)[0].ID)
}

// testBackup follows docs/local-stack.md.
func (m *machine) testBackup(t *testing.T) {
	const host, secret = "backup.test", "kept-in-vault"
	m.world.Point(host, testnet.Public)
	Must(m.SetCredential(t.Context(), api.Owner{}, "token", api.SetCredential{Value: secret, Terms: api.Terms{Bindings: []api.Binding{{Host: host}}}}))(t)
	running := m.create(t, api.CreateSandbox{Network: &api.Network{Allow: api.Hosts(host), Credentials: []string{"token"}}})
	suspended := m.create(t, api.CreateSandbox{})
	check := m.mark(t, running)
	m.mark(t, suspended)
	m.yurt(t, "suspend", suspended)

	Contains(t, "the report of down", m.yurt(t, "down"), "Sandboxes saved: 1")
	Equal(t, "the VMs of a stopped stack", len(m.vms(t)), 0)
	backup := filepath.Join(m.top, "backup")
	succeed(t, exec.Command("cp", "-a", m.dir, backup))
	Check(t, os.RemoveAll(m.dir))
	succeed(t, exec.Command("cp", "-a", backup, m.dir))
	m.yurt(t, "up")

	m.awaitRunning(t, running)
	check(t, running)
	check(t, suspended)
	m.sh(t, running, "curl -fsS https://"+host+"/restored")
	arrivals := m.world.Got(host + "/restored")
	if len(arrivals) != 1 || arrivals[0].Request.Header.Get("Authorization") != "Bearer "+secret {
		t.Errorf("the origin got %+v, and not one request with the credential", arrivals)
	}
}

func (m *machine) testTemplates(t *testing.T) {
	context := t.TempDir()
	Check(t, os.WriteFile(filepath.Join(context, "Dockerfile"), []byte("FROM yurt/base\nRUN echo built >/built\n"), 0o644))
	m.yurt(t, "template", "build", "app", context, "--memory-mb", "256")
	Equal(t, "the template's file", m.sh(t, m.create(t, api.CreateSandbox{Template: "app"}), "cat /built"), "built")
	m.deleteAll(t)
	m.yurt(t, "up", "--pool", "idle,template=default/default/app")
	m.awaitPools(t, "base 1/1", "idle 2/2")
	sandbox := Must(m.CreateSandbox(t.Context(), api.CreateSandbox{Template: "app"}))(t)
	Equal(t, "the pool and the file", sandbox.Pool+" "+m.sh(t, sandbox.ID, "cat /built"), "idle built")
	m.yurt(t, "up", "--pool", "idle,template=base")
}

func (m *machine) testChangeOfMode(t *testing.T) {
	for _, path := range slices.Backward(m.hidden) {
		Check(t, unix.Unmount(path, 0))
	}
	id := m.create(t, api.CreateSandbox{})
	check := m.mark(t, id)
	for _, mode := range []string{"--direct=false", "--direct", "--direct=false", "--direct"} {
		output, _ := m.command("up", mode).CombinedOutput()
		Contains(t, "the answer while it is up", string(output), "run `yurt down` first")
		m.yurt(t, "down")
		m.yurt(t, "up", mode)
		m.awaitRunning(t, id)
		check(t, id)
		Eventually(t, func() error {
			if slots := Must(os.ReadDir(m.stack(t).VMs().Slots()))(t); len(slots) != len(m.vms(t)) {
				return fmt.Errorf("after %s there are %d slots for %d VMs", mode, len(slots), len(m.vms(t)))
			}
			return nil
		})
	}
}

func (m *machine) testPools(t *testing.T) {
	id, pids := m.create(t, api.CreateSandbox{Pool: "idle"}), m.pids(t)
	m.yurt(t, "up", "--remove-pool", "idle", "--pool", "base,warm=2", "--pool", "broken,template=none,memory_mb=128,warm=0")
	m.awaitPools(t, "base 2/2", "broken 0/0")
	Equal(t, "the processes", fmt.Sprint(m.pids(t)), fmt.Sprint(pids))
	Equal(t, "a removed pool's sandbox", m.sh(t, id, "echo here"), "here")
	_, err := m.CreateSandbox(t.Context(), api.CreateSandbox{Pool: "broken"})
	wantCode(t, err, api.CodeTemplateNotFound)
}
