package slot

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/template"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const doomedEnv = "YURT_TEST_DOOMED_MANAGER"

// runDoomedManager leaves a claimed slot with a command, a warm slot and a VM whose
// start has not finished, and is then killed.
func runDoomedManager(dir DataDir) {
	must := func(_ any, err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	m, err := Open(ctx, testConfig(dir))
	must(m, err)
	start := func(id string) *Slot {
		s, err := m.Start(ctx, Spec{ID: id, Pool: testPool, Shape: testShape}, nil)
		must(s, err)
		return s
	}
	claimed := start("claimed")
	must(m.Claim(ctx, claimFor("survivor")))
	must(claimed.machine().Agent.Start(ctx, agent.Start{ID: "cat", Shell: "echo before; cat", OpenStdin: true}, nil, agent.Stream{}))
	start("warm")
	must(nil, os.Remove(filepath.Join(start("unfinished").Dir(), recordFile)))
	must(nil, syscall.Kill(os.Getpid(), syscall.SIGKILL))
}

func TestVMsOutliveTheirManager(t *testing.T) {
	config := cloneGolden(t)
	doomed := exec.Command(Must(os.Executable())(t))
	doomed.Env = append(os.Environ(), doomedEnv+"="+string(config.DataDir))
	if output, err := doomed.CombinedOutput(); !strings.Contains(fmt.Sprint(err), "killed") {
		t.Fatalf("the first manager ended with %v: %s", err, output)
	}

	// The VMs must be picked up even if Firecracker has gone missing.
	config.Hypervisor, config.Firecracker = task.QEMU, ""
	m := open(t, config)
	Equal(t, "the VMs left", len(ProcessesOf(testFirstUID, UIDCount)), 2)
	survivor, r := m.Get("claimed"), &result{}
	Equal(t, "the sandbox", survivor.Sandbox(), claimFor("survivor").Sandbox)
	Check(t, guestOf(t, survivor).Input(t.Context(), agent.Input{ID: "cat", Close: true}, []byte("after\n")))
	Must(guestOf(t, survivor).Attach(t.Context(), "cat", 0, r.stream()))(t)
	Equal(t, "the command's output", r.stdout.String(), "before\nafter\n")

	Must(m.Claim(t.Context(), claimFor("later")))(t)
	Equal(t, "the recovered warm slot's name", sh(t, m.Get("warm"), "echo $HOSTNAME"), "later")
	uid := Must(m.takeUID())(t)
	if m.returnUID(uid); uid == survivor.UID || uid == m.Get("warm").UID {
		t.Errorf("a new VM would get the uid %d, which is in use", uid)
	}
}

func wantDisk(t *testing.T, s *Slot) {
	t.Helper()
	Must(os.Stat(filepath.Join(s.Dir(), vmm.DiskFile)))(t)
	slots := Must(s.manager.Inventory(t.Context(), 0))(t).Slots
	if len(slots) != 1 || slots[0].State != hostapi.SlotEnded || slots[0].Reason == "" {
		t.Errorf("the inventory has %+v", slots)
	}
}

func TestARepeatedStartAdoptsALivingSlotAndSparesASandboxsDisk(t *testing.T) {
	m := open(t, cloneGolden(t))
	s := startClaimed(t, m, "owner")
	Equal(t, "the slot of a second start", Must(m.Start(t.Context(), s.Spec, nil))(t), s)
	s.End(Exit{Reason: "stopped"})
	if _, err := m.Start(t.Context(), s.Spec, nil); err == nil {
		t.Error("a restart replaced a sandbox's slot")
	}
	wantDisk(t, s)
}

func TestOrphansAreDiscardedUnlessClaimed(t *testing.T) {
	m := open(t, cloneGolden(t))
	start := func(owner string) *Slot {
		spec := warmSpec()
		spec.OwnerDir = owner
		return Must(m.Start(t.Context(), spec, nil))(t)
	}
	gone := filepath.Join(t.TempDir(), "gone")
	claimed := start(gone)
	Must(m.Claim(t.Context(), claimFor("kept")))(t)
	orphan, owned := start(gone), start(t.TempDir())
	m.DiscardOrphans()
	for s, want := range map[*Slot]bool{claimed: true, orphan: false, owned: true} {
		Equal(t, "whether the slot of "+s.OwnerDir+" is kept", m.Get(s.ID) != nil && s.Exit() == nil, want)
	}
}

func TestAStartThatFailsLeavesNothing(t *testing.T) {
	m := open(t, cloneGolden(t))
	unknown := warmSpec()
	unknown.Shape.Template = "../base"
	_, err := m.Start(t.Context(), unknown, nil)
	Equal(t, "the code for an unknown template", api.CodeOf(err), api.CodeTemplateNotFound)
	wantNothingLeft(t, m)

	Check(t, m.config.DataDir.Templates().Put(template.Template{Name: "blank", Digest: "0"}, func(file *os.File) error { return file.Truncate(1 << 30) }))
	blank := warmSpec()
	blank.Shape.Template = "blank"
	_, err = m.Start(t.Context(), blank, func(string) {})
	Contains(t, "the error for a disk with no file system", fmt.Sprint(err), "switch to the root disk")
	wantNothingLeft(t, m)
}

func TestASlotIsRefusedADiskThatCouldNotBeKept(t *testing.T) {
	config := cloneGolden(t)
	config.OvercommitDisk = false
	m := open(t, config)
	startWarm(t, m)
	greedy := warmSpec()
	greedy.Shape.Resources.DiskMB = int(Must(disk.SizeMB(string(config.DataDir)))(t)) - testShape.Resources.DiskMB
	_, err := m.Start(t.Context(), greedy, nil)
	Equal(t, "the code", api.CodeOf(err), api.CodeDiskFull)
}

func TestADamagedBaseSnapshotIsRebuilt(t *testing.T) {
	m := open(t, cloneGolden(t))
	Check(t, os.Truncate(filepath.Join(Must(m.base(t.Context(), testShape, nil))(t), vmm.StateFile), 100))
	_, err := m.Start(t.Context(), warmSpec(), nil)
	Contains(t, "the error", fmt.Sprint(err), "did not start")
	wantNothingLeft(t, m)

	rebuilt := false
	Must(m.Start(t.Context(), warmSpec(), func(string) { rebuilt = true }))(t)
	Equal(t, "whether the base was rebuilt", rebuilt, true)
}

// This runs where Firecracker works and where it does not, so both answers are seen.
func TestAutoPicksFirecrackerOnlyIfAGuestBoots(t *testing.T) {
	defer func(usual time.Duration) { probeTimeout = usual }(probeTimeout)
	choose := func(config Config, timeout time.Duration) (string, string) {
		config.Hypervisor, probeTimeout = AutoHypervisor, timeout
		return open(t, config).Hypervisor()
	}
	slow := cloneGolden(t)
	for _, timeout := range []time.Duration{time.Millisecond, Patience} {
		// The second choice has time enough, but finds the first one's verdict.
		name, why := choose(slow, timeout)
		Equal(t, "the choice", name, task.QEMU)
		Equal(t, "whether the fallback is explained", why != "", true)
	}
	if Hypervisor() == task.Firecracker {
		name, _ := choose(cloneGolden(t), Patience)
		Equal(t, "the choice", name, task.Firecracker)
	}
}
