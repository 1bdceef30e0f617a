package slot

// These tests are the conformance suite: every hypervisor passes the same ones.

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/internal/hostfiles"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

const (
	testPool     = "test"
	testFirstUID = 905_000_000
)

var (
	testShape = task.Shape{Template: api.DefaultTemplate, Resources: api.Resources{VCPUs: 1, MemoryMB: 192, DiskMB: 2048}}
	// golden is a data directory with a base snapshot, which each test clones.
	golden DataDir
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(doomedEnv); dir != "" {
		runDoomedManager(DataDir(dir))
	}
	code, err := withGolden(m.Run)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func withGolden(run func() int) (code int, err error) {
	if err := Require(); err != nil {
		return 0, err
	}
	ctx := context.Background()
	top, err := TempDir("slot")
	if err != nil {
		return 0, err
	}
	mount := filepath.Join(top, "v")
	defer func() { err = errors.Join(err, volume.Unmount(mount), os.RemoveAll(top)) }()
	if err := volume.Ensure(ctx, mount, 8192); err != nil {
		return 0, err
	}
	golden = DataDir(filepath.Join(mount, "golden"))
	if err := hostfiles.Install(ctx, golden.Boot(), golden.Templates(), filepath.Join(BinDir(), "yurt-guest"), os.Stderr); err != nil {
		return 0, err
	}
	config := testConfig(golden)
	defer func() { err = errors.Join(err, config.Cgroup.Remove()) }()
	manager, err := Open(ctx, config)
	if err != nil {
		return 0, err
	}
	defer manager.lock.Close()
	if _, err := manager.base(ctx, testShape, func(string) {}); err != nil {
		return 0, err
	}
	fmt.Printf("conformance suite: %s on cgroup v%d\n", manager.hypervisor.Name(), cgroup.Version())
	return run(), nil
}

func testConfig(dir DataDir) Config {
	find := func(name string) string { path, _ := setup.Find(name); return path }
	return Config{
		DataDir: dir, Cgroup: cgroup.Group("yurt-test-" + digest(dir)), FirstUID: testFirstUID, OvercommitDisk: true, Log: slog.Default(),
		Hypervisor: Hypervisor(), Firecracker: find("firecracker"), Jailer: find("jailer"), QEMU: find("qemu-system-x86_64"), Mke2fs: find("mke2fs"),
	}
}

func cloneGolden(t *testing.T) Config {
	t.Helper()
	dir := filepath.Join(filepath.Dir(string(golden)), rand.Text()[:6])
	if output, err := exec.Command("cp", "-a", "--reflink=always", string(golden), dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	config := testConfig(DataDir(dir))
	t.Cleanup(func() { Check(t, errors.Join(config.Cgroup.Remove(), os.RemoveAll(dir))) })
	return config
}

// open also checks, when the test ends, that ending every slot leaves nothing.
func open(t *testing.T, config Config) *Manager {
	t.Helper()
	m := Must(Open(t.Context(), config))(t)
	t.Cleanup(func() {
		for _, s := range m.All() {
			Check(t, errors.Join(s.Discard(), m.Release(context.Background(), s.Sandbox())))
		}
		wantNothingLeft(t, m)
		Check(t, m.lock.Close())
	})
	return m
}

func wantNothingLeft(t *testing.T, m *Manager) {
	t.Helper()
	Eventually(t, func() error {
		group := string(m.config.Cgroup)
		var left []string
		for _, pattern := range []string{
			m.config.DataDir.Slots() + "/*", m.config.DataDir.scratch() + "/*",
			"/sys/fs/cgroup/" + group + "/*/cgroup.procs", "/sys/fs/cgroup/*/" + group + "/*/cgroup.procs",
		} {
			for _, path := range Must(filepath.Glob(pattern))(t) {
				if !strings.HasSuffix(path, group+"/tmp/cgroup.procs") {
					left = append(left, path)
				}
			}
		}
		processes, namespaces := ProcessesOf(testFirstUID, UIDCount), NamespacesHeld(os.Getpid())
		if len(left)+len(processes)+len(namespaces)+len(m.All())+len(m.uids) > 0 {
			return fmt.Errorf("left over: files %v, processes %v, namespaces %v, slots %d, uids %v", left, processes, namespaces, len(m.All()), m.uids)
		}
		return nil
	})
}

func warmSpec() Spec {
	return Spec{ID: strings.ToLower(rand.Text()[:12]), Pool: testPool, Shape: testShape, Job: "job"}
}

func startWarm(t *testing.T, m *Manager) *Slot {
	t.Helper()
	return Must(m.Start(t.Context(), warmSpec(), func(message string) { t.Errorf("the start was no restore: %s", message) }))(t)
}

func claimFor(id string) hostapi.Claim {
	return hostapi.Claim{Sandbox: hostapi.Sandbox{ID: id, Generation: 2}, Pool: testPool, Shape: testShape}
}

func startClaimed(t *testing.T, m *Manager, id string) *Slot {
	t.Helper()
	s := startWarm(t, m)
	Must(m.Claim(t.Context(), claimFor(id)))(t)
	return s
}

func guestOf(t *testing.T, s *Slot) agent.Client {
	t.Helper()
	guest, running := s.Agent()
	if !running {
		t.Fatalf("slot %s is not running: %+v", s.ID, s.Exit())
	}
	return guest
}

type result struct {
	agent.Status
	stdout, stderr bytes.Buffer
}

func (r *result) stream() agent.Stream {
	return agent.Stream{Output: func(output agent.Output) error {
		map[bool]*bytes.Buffer{false: &r.stdout, true: &r.stderr}[output.Stderr].Write(output.Data)
		return nil
	}}
}

func execute(t *testing.T, s *Slot, start agent.Start, stdin []byte) *result {
	t.Helper()
	r := &result{}
	start.ID, start.Follow = rand.Text(), true
	r.Status = Must(guestOf(t, s).Start(t.Context(), start, stdin, r.stream()))(t)
	return r
}

// sh returns the output of a script that must succeed.
func sh(t *testing.T, s *Slot, script string) string {
	t.Helper()
	r := execute(t, s, agent.Start{Shell: script}, nil)
	if r.ExitCode != 0 {
		t.Fatalf("%s: exit %d: %s%s", script, r.ExitCode, &r.stdout, &r.stderr)
	}
	return strings.TrimSpace(r.stdout.String())
}
