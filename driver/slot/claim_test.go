package slot

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/proc"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestClonesOfOneSnapshotAreDistinct(t *testing.T) {
	m := open(t, cloneGolden(t))
	seen := map[string]string{}
	for _, id := range []string{"first", "second"} {
		s := startClaimed(t, m, id)
		before := time.Now()
		facts := strings.Fields(sh(t, s, `echo $EPOCHSECONDS $HOSTNAME $(cat /etc/hostname /etc/machine-id /proc/sys/kernel/random/{boot_id,uuid})
			head -c 16 /dev/urandom | base64; test ! -e /mark && touch /mark`))
		// The snapshot is older than this by at least a slot's start.
		if clock := Must(strconv.ParseInt(facts[0], 10, 64))(t); clock < before.Unix()-1 || clock > time.Now().Unix()+1 {
			t.Errorf("the guest's clock read %d between %d and %d", clock, before.Unix(), time.Now().Unix())
		}
		Equal(t, "the host name", facts[1], id)
		Equal(t, "/etc/hostname", facts[2], id)
		Equal(t, "the machine id's length", len(facts[3]), 32)
		for _, value := range facts[3:] {
			if other, shared := seen[value]; shared {
				t.Errorf("%s and %s share %s", id, other, value)
			}
			seen[value] = id
		}
	}
}

func TestAClaimCorrectsTheClockOfASlotThatHasWaited(t *testing.T) {
	m := open(t, cloneGolden(t))
	s := startWarm(t, m)
	Check(t, s.machine().Resume(t.Context()))
	setBack := &result{}
	Must(s.machine().Agent.Start(t.Context(), shellStart("date -s 2001-01-01"), nil, setBack.stream()))(t)
	Contains(t, "the clock before the claim", setBack.stdout.String(), "2001")
	Check(t, s.machine().Pause(t.Context()))

	Must(m.Claim(t.Context(), claimFor("late")))(t)
	Equal(t, "the year", sh(t, s, "date -u +%Y"), strconv.Itoa(time.Now().UTC().Year()))
}

func TestClonesMapTheSameMemoryFileAndNeverChangeIt(t *testing.T) {
	m := open(t, cloneGolden(t))
	memory := filepath.Join(Must(m.base(t.Context(), testShape, nil))(t), vmm.MemoryFile)
	before := Must(os.Stat(memory))(t)
	s := startClaimed(t, m, "writer")
	sh(t, s, "head -c 20M /dev/zero | tr '\\0' x > /dev/shm/fill")

	maps := string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/maps", s.machine().ID().PID)))(t))
	inode := strconv.FormatUint(before.Sys().(*syscall.Stat_t).Ino, 10)
	mapped := false
	for line := range strings.Lines(maps) {
		if fields := strings.Fields(line); fields[4] == inode && strings.HasSuffix(fields[5], vmm.MemoryFile) {
			mapped = true
			Equal(t, "the mapping's mode", fields[1], "rw-p")
		}
	}
	Equal(t, "whether the base's memory is mapped", mapped, true)
	Equal(t, "the file's time of change", Must(os.Stat(memory))(t).ModTime(), before.ModTime())
}

func TestRacingClaimsEachGetTheirOwnSlotOrNone(t *testing.T) {
	m := open(t, cloneGolden(t))
	startWarm(t, m)
	startWarm(t, m)
	var claims sync.WaitGroup
	errs := make([]error, 8)
	for i := range errs {
		// Each sandbox asks twice, as a retry would.
		claims.Go(func() { _, errs[i] = m.Claim(t.Context(), claimFor(fmt.Sprint("s", i/2))) })
	}
	claims.Wait()
	granted := 0
	for i := 0; i < len(errs); i += 2 {
		if errs[i] == nil && errs[i+1] == nil {
			granted++
		} else if api.CodeOf(errs[i]) != api.CodeNoCapacity || api.CodeOf(errs[i+1]) != api.CodeNoCapacity {
			t.Errorf("one sandbox's two claims gave %v and %v", errs[i], errs[i+1])
		}
	}
	Equal(t, "the sandboxes that got a slot", granted, 2)
	for _, s := range m.All() {
		Equal(t, "the host name", sh(t, s, "echo $HOSTNAME"), s.Sandbox().ID)
	}
}

func TestAClaimTakesOnlyItsOwnKindOfSlot(t *testing.T) {
	m := open(t, cloneGolden(t))
	warm := startWarm(t, m)
	if _, usable := warm.Agent(); usable {
		t.Error("a warm slot's guest can be used before its claim")
	}
	for name, change := range map[string]func(*hostapi.Claim){
		"pool":       func(c *hostapi.Claim) { c.Pool = "other" },
		"template":   func(c *hostapi.Claim) { c.Shape.Template = "other" },
		"size":       func(c *hostapi.Claim) { c.Shape.Resources.MemoryMB++ },
		"hypervisor": func(c *hostapi.Claim) { c.Shape.Hypervisor = "other" },
	} {
		claim := claimFor("picky")
		change(&claim)
		_, err := m.Claim(t.Context(), claim)
		Equal(t, "the answer for another "+name, api.CodeOf(err), api.CodeNoCapacity)
	}
	Equal(t, "the hypervisor", Must(m.Claim(t.Context(), claimFor("picky")))(t).Hypervisor, Hypervisor())
}

func TestAStaleGenerationIsRefused(t *testing.T) {
	m := open(t, cloneGolden(t))
	s := startClaimed(t, m, "current")
	stale, newer := claimFor("current"), claimFor("current")
	newer.Sandbox.Generation++
	Equal(t, "the sandbox of a newer claim", Must(m.Claim(t.Context(), newer))(t).Sandbox, newer.Sandbox)
	_, claimErr := m.Claim(t.Context(), stale)
	_, dialErr := m.Dial(t.Context(), stale.Sandbox)
	for call, err := range map[string]error{"claim": claimErr, "dial": dialErr, "release": m.Release(t.Context(), stale.Sandbox)} {
		Equal(t, "a stale "+call, api.CodeOf(err), api.CodeStaleGeneration)
	}
	Equal(t, "the output afterwards", sh(t, s, "echo alive"), "alive")
}

func TestAClaimPassesOverASlotThatDied(t *testing.T) {
	m := open(t, cloneGolden(t))
	dead, living := startWarm(t, m), startWarm(t, m)
	Must(proc.Open(dead.machine().ID()))(t).Signal(syscall.SIGKILL)
	Must(m.Claim(t.Context(), claimFor("lucky")))(t)
	Equal(t, "the living slot's sandbox", living.Sandbox().ID, "lucky")
}

func TestAnAwaitedSlotIsRehearsedOnlyIfItIsLeft(t *testing.T) {
	awaitedFor = time.Hour
	m, spec := open(t, cloneGolden(t)), warmSpec()
	spec.Awaited = true
	s := Must(m.Start(t.Context(), spec, func(string) {}))(t)
	rehearsed := func() bool {
		var r result
		Check(t, s.machine().Resume(t.Context()))
		Must(s.machine().Agent.Start(t.Context(), agent.Start{ID: rand.Text(), Argv: []string{"cat", "/etc/machine-id"}, Follow: true}, nil, r.stream()))(t)
		return strings.Contains(r.stdout.String(), s.MachineID)
	}
	Equal(t, "whether it was rehearsed at its start", rehearsed(), false)
	s.rehearseIfLeft(0)
	Equal(t, "whether it was rehearsed once left", rehearsed(), true)

	Must(m.Claim(t.Context(), claimFor("late")))(t)
	s.rehearseIfLeft(0)
	Equal(t, "its name after a claim", sh(t, s, "hostname"), "late")
}
