package e2e_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// modelled is a sandbox, and all the writes that it has acknowledged. None is ever synced.
type modelled struct {
	id                   string
	memory, disk, volume string
}

func (m *modelled) check(t *testing.T) {
	t.Helper()
	got := sh(t, m.id, `cat /dev/shm/log; echo -n /; cat /root/log; echo -n /; cat /mnt/model/log; true`)
	if want := m.memory + "/" + m.disk + "/" + m.volume; got != want {
		t.Fatalf("sandbox %s has %q, want %q", m.id, got, want)
	}
}

// model has one sandbox that can branch, and one with a volume.
type model struct {
	plain, mounted modelled
	mount          api.Mount
	// saved is what the plain one's snapshot holds.
	saved    modelled
	snapshot string
}

// move is a lifecycle call. It changes the model only if it succeeds.
type move struct {
	name string
	// steps are the rows that it writes on its way, as in tripwires.
	steps string
	// first puts the sandbox in the state that the call starts from.
	first func(ctx context.Context, id string) (api.Sandbox, error)
	call  func(ctx context.Context, m *modelled) error
	on    []*modelled
}

const (
	capturing = "snapshots.capturing snapshots.captured snapshots.stored "
	storing   = "sandboxes.suspending " + capturing + "sandboxes.suspended "
	restoring = "sandboxes.restoring sandboxes.waking sandboxes.running "
)

func (w *model) moves(t *testing.T) []move {
	both, plain := []*modelled{&w.plain, &w.mounted}, []*modelled{&w.plain}
	suspending := func(ctx context.Context, id string) (api.Sandbox, error) {
		return client.SuspendSandbox(ctx, id, api.Suspend{})
	}
	just := func(call func(context.Context, string) (api.Sandbox, error)) func(context.Context, *modelled) error {
		return func(ctx context.Context, m *modelled) error { _, err := call(ctx, m.id); return err }
	}
	return []move{
		{"pause", "sandboxes.pausing sandboxes.paused", wake, just(client.PauseSandbox), both},
		{"wake from a pause", "sandboxes.waking sandboxes.running", client.PauseSandbox, just(wake), both},
		{"suspend", storing, wake, just(suspending), both},
		{"suspend while paused", storing, client.PauseSandbox, just(suspending), both},
		{"wake from a suspend", restoring, suspending, just(wake), both},
		{"reboot", storing + restoring, wake, func(ctx context.Context, m *modelled) error {
			_, err := client.RebootSandbox(ctx, m.id, api.Reboot{})
			m.memory = ""
			return err
		}, both},
		{"snapshot", capturing, wake, func(ctx context.Context, m *modelled) error {
			snapshot, err := client.CreateSnapshot(ctx, m.id, api.CreateSnapshot{})
			if err == nil {
				w.saved, w.snapshot = *m, snapshot.ID
			}
			return err
		}, plain},
		{"roll back", storing + restoring, wake, func(ctx context.Context, m *modelled) error {
			_, err := client.RollBackSandbox(ctx, m.id, api.Rollback{Snapshot: w.snapshot})
			*m = w.saved
			return err
		}, plain},
		{"fork", "sandboxes.creating snapshots.capturing snapshots.captured sandboxes.waking sandboxes.running", wake, func(ctx context.Context, m *modelled) error {
			children, err := client.ForkSandbox(ctx, m.id, api.Fork{Count: 2})
			for _, child := range children {
				(&modelled{child.ID, m.memory, m.disk, ""}).check(t)
				Check(t, client.DeleteSandbox(ctx, child.ID))
			}
			return err
		}, plain},
		{"pass the volume on", "sandboxes.deleting " + capturing + "sandboxes.deleted sandboxes.creating sandboxes.running", wake, func(ctx context.Context, m *modelled) error {
			if err := client.DeleteSandbox(ctx, m.id); err != nil {
				return err
			}
			next, err := client.CreateSandbox(ctx, api.CreateSandbox{Volumes: []api.Mount{w.mount}, Network: new(allowing("model.test"))})
			if err == nil {
				*m = modelled{id: next.ID, volume: m.volume}
			}
			return err
		}, []*modelled{&w.mounted}},
	}
}

// The test stops each kind of write to the record once, and kills a process there. A
// soak kills every process at every one. RAPID_SEED picks the calls and the instants.
func TestLifecycleCallsSurviveKillsAtEveryStep(t *testing.T) {
	seed := Must(strconv.ParseUint(cmp.Or(os.Getenv("RAPID_SEED"), "1"), 10, 64))(t)
	random := rand.New(rand.NewPCG(seed, 0))
	w := &model{mount: api.Mount{Name: "model", Path: "/mnt/model"}}
	Must(client.CreateVolume(t.Context(), api.CreateVolume{Name: w.mount.Name, SizeMB: 64}))(t)
	w.plain.id = create(t, api.CreateSandbox{}).ID
	w.mounted.id = create(t, api.CreateSandbox{Volumes: []api.Mount{w.mount}}).ID
	w.saved, w.snapshot = w.plain, Must(client.CreateSnapshot(t.Context(), w.plain.id, api.CreateSnapshot{}))(t).ID
	layTripwires(t)

	var steps []string
	for _, move := range w.moves(t) {
		steps = append(steps, strings.Fields(move.steps)...)
	}
	slices.Sort(steps)
	victims := []string{stack.Control, stack.Driver, stack.Postgres, stack.Gateway, stack.Host}
	type fault struct{ step, victim string }
	var faults []fault
	for i, step := range slices.Compact(steps) {
		for j, victim := range victims {
			if Soak() || j == (i+int(seed))%len(victims) {
				faults = append(faults, fault{step, victim})
			}
		}
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })

	for round, fault := range faults {
		able := slices.DeleteFunc(w.moves(t), func(m move) bool { return !slices.Contains(strings.Fields(m.steps), fault.step) })
		move := able[random.IntN(len(able))]
		m := move.on[random.IntN(len(move.on))]
		w.write(t, m, fmt.Sprint(round, ","))
		Must(move.first(t.Context(), m.id))(t)

		t.Logf("%s, with %s killed at %s", move.name, fault.victim, fault.step)
		sprung := killAt(t, fault.step, fault.victim, random)
		// A call may fail, but only with an error that says to try again.
		Eventually(t, func() error {
			err := move.call(t.Context(), m)
			if problem, ok := errors.AsType[*api.Problem](err); ok && !problem.Retryable {
				t.Fatalf("%s: %v (%s)", move.name, err, problem.Code)
			} else if err != nil {
				t.Log("it failed:", err)
			}
			return err
		})
		sprung()
		awaitHealthy(t)
		w.check(t)
	}

	for _, m := range []modelled{w.plain, w.mounted} {
		Check(t, client.DeleteSandbox(t.Context(), m.id))
	}
	for _, snapshot := range Must(client.Snapshots(t.Context(), "", ""))(t).Items {
		Check(t, client.DeleteSnapshot(t.Context(), snapshot.ID))
	}
	Check(t, client.DeleteVolume(t.Context(), w.mount.Name))
	wantOnlyTheWarmPool(t)
}

func (w *model) write(t *testing.T, m *modelled, word string) {
	script := "echo -n " + word + " | tee -a /root/log >>/dev/shm/log"
	if m.memory, m.disk = m.memory+word, m.disk+word; m == &w.mounted {
		script, m.volume = script+"; echo -n "+word+" >>/mnt/model/log", m.volume+word
	}
	sh(t, m.id, script)
}

func (w *model) check(t *testing.T) {
	t.Helper()
	Eventually(t, func() error {
		page, err := client.Sandboxes(t.Context(), api.SandboxFilter{})
		for _, sandbox := range page.Items {
			if steady := []api.State{api.StateRunning, api.StatePaused, api.StateSuspended}; !slices.Contains(steady, sandbox.State) || len(page.Items) != 2 {
				return fmt.Errorf("the sandboxes are %+v", page.Items)
			}
		}
		return err
	})
	for _, m := range []*modelled{&w.plain, &w.mounted} {
		m.check(t)
		Equal(t, "its VMs", slotsOf(t, m.id), 1)
		for _, event := range Must(client.SandboxEvents(t.Context(), m.id))(t)[2:] {
			Equal(t, fmt.Sprintf("whether %+v has a reason", event), event.Reason != "", true)
		}
	}
}
