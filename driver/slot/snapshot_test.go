package slot

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// generations is fewer under Firecracker, where each takes seconds in the nested host.
func generations() int { return map[string]int{task.QEMU: 5, task.Firecracker: 2}[Hypervisor()] }

// counting keeps its count in memory, and appends it with the time to a file that it
// holds open and never syncs.
const counting = `exec 3>>/root/counts; n=0; mkfifo /tick; exec 4<>/tick; while :; do echo $((++n)) $EPOCHREALTIME >&3; echo $n; read -t 0.05 <&4; done`

func startBackground(t *testing.T, s *Slot, script string) (id string) {
	t.Helper()
	return Must(guestOf(t, s).Start(t.Context(), agent.Start{ID: rand.Text(), Shell: script}, nil, agent.Stream{}))(t).ID
}

func capture(t *testing.T, s *Slot, capture hostapi.Capture) hostapi.Snapshot {
	t.Helper()
	capture.Sandbox = s.Sandbox()
	return Must(s.manager.Capture(t.Context(), capture))(t)
}

// claimWith makes a claim as change has it, and lets its commands run.
func claimWith(t *testing.T, m *Manager, sandbox string, change func(*hostapi.Claim)) *Slot {
	t.Helper()
	s, claim := startWarm(t, m), claimFor(sandbox)
	change(&claim)
	Must(m.Claim(t.Context(), claim))(t)
	Check(t, m.SetPaused(t.Context(), hostapi.Pause{Sandbox: claim.Sandbox, Step: claim.Step}))
	return s
}

func restore(t *testing.T, m *Manager, sandbox, snapshot string) *Slot {
	t.Helper()
	return claimWith(t, m, sandbox, func(claim *hostapi.Claim) { claim.Snapshot = snapshot })
}

func wantTheRightTime(t *testing.T, s *Slot) {
	t.Helper()
	before := time.Now().Add(-time.Second)
	guest := time.UnixMicro(int64(Must(strconv.ParseFloat(sh(t, s, "echo $EPOCHREALTIME"), 64))(t) * 1e6))
	if after := time.Now().Add(time.Second); guest.Before(before) || guest.After(after) {
		t.Errorf("the guest's clock says %v, which is not between %v and %v", guest, before, after)
	}
}

func TestAProcessSurvivesGenerationsOfSnapshots(t *testing.T) {
	m := open(t, cloneGolden(t))
	s := startClaimed(t, m, "sleeper")
	command, identity := startBackground(t, s, counting), sh(t, s, "echo '192.0.2.9 mine' >>/etc/hosts; cat /etc/machine-id /etc/hosts")
	var gaps [][2]float64
	for i := range generations() {
		id := fmt.Sprint("generation", i)
		capture(t, s, hostapi.Capture{Snapshot: id, StopAt: 1})
		stopped := time.Now()
		Check(t, m.Release(t.Context(), s.Sandbox()))
		if i == 0 {
			// Long enough for a stale clock to show.
			time.Sleep(3 * time.Second)
			gaps = append(gaps, [2]float64{float64(stopped.UnixMilli())/1000 + 0.5, float64(time.Now().UnixMilli())/1000 - 0.5})
		}
		s = restore(t, m, "sleeper", id)
		Check(t, m.DropSnapshot(t.Context(), id))
		wantTheRightTime(t, s)
	}

	Equal(t, "its identity and hosts", sh(t, s, "cat /etc/machine-id /etc/hosts"), identity)
	Check(t, guestOf(t, s).Signal(t.Context(), agent.Signal{ID: command, Number: int(syscall.SIGKILL)}))
	output := &result{}
	Must(guestOf(t, s).Attach(t.Context(), command, 0, output.stream()))(t)
	lines, printed := strings.Split(sh(t, s, "cat /root/counts"), "\n"), strings.Fields(output.stdout.String())
	if len(lines) < generations() || len(printed) < len(lines)-1 {
		t.Fatalf("it wrote %d counts and printed %d", len(lines), len(printed))
	}
	for i, line := range lines[:len(printed)] {
		count, at, _ := strings.Cut(line, " ")
		Equal(t, "a count in the file and in the output", count+" "+printed[i], fmt.Sprint(i+1, i+1))
		if at := Must(strconv.ParseFloat(at, 64))(t); at > gaps[0][0] && at < gaps[0][1] {
			t.Errorf("count %s is dated while there was no VM", count)
		}
	}
	Equal(t, "the snapshots left", len(Must(os.ReadDir(m.config.DataDir.snapshots()))(t)), 0)
}

func TestForksShareMemoryAndNoIdentity(t *testing.T) {
	m := open(t, cloneGolden(t))
	parent := startClaimed(t, m, "parent")
	tap := Must(m.Tap(t.Context(), parent.Sandbox()))(t)
	defer tap.VM.Close()
	defer tap.Close()
	// It waits on a connection whose other end no child has.
	waiter := startBackground(t, parent, "exec 3<>/dev/tcp/203.0.113.1/9; secret=kept; read <&3; echo $secret")
	conn := Must(tap.TCP.AcceptTCP())(t)
	Check(t, conn.SetLinger(0))
	defer conn.Close()
	sh(t, parent, "echo '192.0.2.9 mine' >>/etc/hosts; echo before >/root/note")
	capture(t, parent, hostapi.Capture{Snapshot: "fork"})
	sh(t, parent, "echo after >/root/note")

	const probe = "read -r r </proc/sys/kernel/random/uuid; read -r id </etc/machine-id; echo $r $id $SRANDOM"
	seen, memory := map[string]bool{}, Must(os.Stat(filepath.Join(m.config.DataDir.snapshots(), "fork", vmm.MemoryFile)))(t)
	for i := range generations() {
		name := fmt.Sprint("child", i)
		child := restore(t, m, name, "fork")
		for value := range strings.FieldsSeq(sh(t, child, probe)) {
			seen[value] = true
		}
		mapped := Must(os.Stat(fmt.Sprintf("/proc/%d/root/%s", child.machine().ID().PID, vmm.MemoryFile)))(t)
		Equal(t, "whether it maps the snapshot's own file", os.SameFile(mapped, memory), true)
		if i == 0 {
			Equal(t, "what it has", sh(t, child, "echo $HOSTNAME $(</root/note) $(tail -n +2 /etc/hosts | grep -v ::); echo mine >/root/note"), "child0 before 127.0.1.1 child0 192.0.2.9 mine")
			output := &result{}
			Must(guestOf(t, child).Attach(t.Context(), waiter, 0, output.stream()))(t)
			Equal(t, "what the waiter printed once its connection was reset", output.stdout.String(), "kept\n")

			// A repeat, as after a lost answer, must not rewind it.
			claim := claimFor(name)
			claim.Snapshot = "fork"
			Must(m.Claim(t.Context(), claim))(t)
			Equal(t, "its note", sh(t, child, "cat /root/note"), "mine")
		}
		Check(t, m.Release(t.Context(), child.Sandbox()))
	}
	Equal(t, "the different values", len(seen), 3*generations())
	Equal(t, "the parent's note", sh(t, parent, "echo $HOSTNAME $(</root/note)"), "parent after")
	Equal(t, "how the parent's waiter ended", Must(guestOf(t, parent).Get(t.Context(), waiter))(t).Reason, "")

	// The second snapshot of one VM must have the changes from before the first too.
	capture(t, parent, hostapi.Capture{Snapshot: "later"})
	Equal(t, "a later child's note", sh(t, restore(t, m, "late", "later"), "echo $(</root/note) $(tail -1 /etc/hosts)"), "after 192.0.2.9 mine")

	t.Run("one that cannot be restored is refused by name, and kept", func(t *testing.T) {
		spare, described := startWarm(t, m), filepath.Join(m.config.DataDir.snapshots(), "fork", snapshotFile)
		claim := claimFor("refused")
		refusal := func(snapshot string) error {
			claim.Snapshot = snapshot
			_, err := m.Claim(t.Context(), claim)
			return err
		}
		Check(t, os.WriteFile(described, []byte(strings.Replace(string(Must(os.ReadFile(described))(t)), "devices", "other devices", 1)), 0o600))
		Equal(t, "the code", api.CodeOf(refusal("absent")), api.CodeSnapshotNotFound)
		Equal(t, "the code", api.CodeOf(refusal("../fork")), api.CodeInvalidRequest)
		Contains(t, "the refusal", fmt.Sprint(refusal("fork")), "other devices")
		Equal(t, "how the warm slot ended", spare.Exit(), nil)

		state := filepath.Join(m.config.DataDir.snapshots(), "later", vmm.StateFile)
		Check(t, os.Truncate(state, 100))
		Contains(t, "the refusal", fmt.Sprint(refusal("later")), "snapshot later did not start")
		Must(os.Stat(state))(t)
	})
}

func TestPausesApplyInOrderAndStopTimeouts(t *testing.T) {
	m := open(t, cloneGolden(t))
	s := startClaimed(t, m, "paused")
	const timeout = 3 * time.Second
	set := func(step int64, paused bool) error {
		return m.SetPaused(t.Context(), hostapi.Pause{Sandbox: s.Sandbox(), Step: step, Paused: paused})
	}
	timed := Must(guestOf(t, s).Start(t.Context(), agent.Start{ID: "timed", Shell: "rm /dev/urandom; sleep 999", Timeout: timeout}, nil, agent.Stream{}))(t)
	began := time.Now()
	Check(t, set(1, true))
	paused := time.Now()
	Check(t, set(1, true))
	time.Sleep(timeout)
	Must(m.Claim(t.Context(), claimFor("paused")))(t)
	woken := time.Now()
	Check(t, set(3, false))
	ended := Must(guestOf(t, s).Attach(t.Context(), timed.ID, 0, agent.Stream{}))(t)
	// Half of what was left, since the command began a little before began.
	if left := timeout - paused.Sub(began); ended.Reason != agent.TimedOut || time.Since(woken) < left/2 {
		t.Errorf("with %v left at the pause, it ended as %q after %v", left, ended.Reason, time.Since(woken))
	}
	Equal(t, "the code of a pause that was overtaken", api.CodeOf(set(2, true)), api.CodeStaleGeneration)
	wantTheRightTime(t, s)

	// This is the record of a driver that died during a capture.
	s.changing.Lock()
	Check(t, s.stop(t.Context()))
	s.changing.Unlock()
	var r record
	Check(t, atomicfile.ReadJSON(filepath.Join(s.Dir(), recordFile), &r))
	Equal(t, "what the record says", r.Rest, rest{Step: 3, Stopped: true, Frozen: true})
	s.keepSettling()
	Equal(t, "the output", sh(t, s, "echo running"), "running")
}

func TestAnEmptySlotTakesOnlyASnapshot(t *testing.T) {
	m := open(t, cloneGolden(t))
	parent := startClaimed(t, m, "parent")
	sh(t, parent, "echo remembered >/dev/shm/note")
	capture(t, parent, hostapi.Capture{Snapshot: "copy"})
	startEmpty := func() *Slot {
		spec := warmSpec()
		spec.Empty = true
		return Must(m.Start(t.Context(), spec, func(string) {}))(t)
	}
	used, unused := startEmpty(), startEmpty()
	Equal(t, "the VMs that run", len(ProcessesOf(testFirstUID, UIDCount)), 1)

	claim := claimFor("child")
	_, err := m.Claim(t.Context(), claim)
	Equal(t, "the answer to a claim without a snapshot", api.CodeOf(err), api.CodeNoCapacity)
	claim.Snapshot = "copy"
	Must(m.Claim(t.Context(), claim))(t)
	Check(t, m.SetPaused(t.Context(), hostapi.Pause{Sandbox: claim.Sandbox}))
	Equal(t, "the parent's note", sh(t, used, "cat /dev/shm/note"), "remembered")

	Check(t, unused.Discard())
	used.machine().Kill()
	<-used.Done()
	Equal(t, "whether its VM's death is a fault", used.Exit().Fault, true)
}
