package e2e_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func chunks(t testing.TB) []string {
	return Must(filepath.Glob(local.Snapshots() + "/chunks/project-*/*/*"))(t)
}

func TestSuspendFaults(t *testing.T) {
	// With nothing warm, a wake that will not wait finds no capacity.
	runPool(t, poolJob(t), "cold", "warm=0")
	purgeLater(t, "yurt-pool-cold")
	awaitPool(t, "cold", func(api.Pool) bool { return true })
	id := create(t, api.CreateSandbox{Pool: "cold"}).ID
	note := func(t *testing.T, word string) string {
		return sh(t, id, "echo -n "+word+" | tee -a /root/log >>/dev/shm/log; cat /dev/shm/log")
	}
	wantState := func(t *testing.T, state api.State, reason string) {
		t.Helper()
		sandbox := Must(client.Sandbox(t.Context(), id))(t)
		Equal(t, "the state", sandbox.State, state)
		Contains(t, "the reason", sandbox.Reason, reason)
	}

	t.Run("a store that fails leaves it as it was, and a repeat has every change", func(t *testing.T) {
		note(t, "a")
		Check(t, os.Chmod(local.Snapshots(), 0))
		defer os.Chmod(local.Snapshots(), 0o700) //nolint:errcheck // It is done again below.
		keyed := func() *http.Response {
			return request(t, http.MethodPost, "/sandboxes/"+id+"/suspend", "", "Idempotency-Key", id)
		}
		problem := decode[api.Problem](t, keyed(), http.StatusServiceUnavailable)
		wantProblem(t, &problem, api.CodeStorageUnavailable, "store")
		wantState(t, api.StateRunning, "could not be suspended")
		note(t, "b")

		Must(client.PauseSandbox(t.Context(), id))(t)
		_, err := client.SuspendSandbox(t.Context(), id, api.Suspend{})
		wantProblem(t, err, api.CodeStorageUnavailable, "store")
		_, err = client.CreateSnapshot(t.Context(), id, api.CreateSnapshot{Name: "failed"})
		wantProblem(t, err, api.CodeStorageUnavailable, "store")
		wantState(t, api.StatePaused, "could not be suspended")
		Equal(t, "its snapshots", len(Must(client.Snapshots(t.Context(), id, ""))(t).Items), 0)

		Check(t, os.Chmod(local.Snapshots(), 0o700))
		Equal(t, "the state after a repeat", decode[api.Sandbox](t, keyed(), http.StatusOK).State, api.StateSuspended)
		emptyCache(t)
	})

	t.Run("a wake with no capacity loses nothing", func(t *testing.T) {
		_, err := client.WakeSandbox(t.Context(), id, api.Wake{WaitSeconds: new(0.0)})
		wantProblem(t, err, api.CodeNoCapacity, "wait_seconds")
		wantState(t, api.StateSuspended, "could not be woken")
		_, err = client.ForkSandbox(t.Context(), id, api.Fork{Count: 3, WaitSeconds: new(0.0)})
		wantProblem(t, err, api.CodeNoCapacity, "wait_seconds")
		Equal(t, "the sandboxes after a failed fork", len(Must(client.Sandboxes(t.Context(), api.SandboxFilter{}))(t).Items), 1)
		Equal(t, "its memory", note(t, "c"), "abc")
	})

	t.Run("racing calls end in one state and one VM", func(t *testing.T) {
		suspending := func(ctx context.Context, id string) (api.Sandbox, error) {
			return client.SuspendSandbox(ctx, id, api.Suspend{})
		}
		for round := range 3 {
			if round > 0 {
				suspend(t, id)
			}
			var calls sync.WaitGroup
			for _, call := range []func(context.Context, string) (api.Sandbox, error){wake, suspending, wake, client.PauseSandbox, suspending, wake} {
				calls.Go(func() {
					if _, err := call(t.Context(), id); err != nil && api.CodeOf(err) != api.CodeSandboxSuspended {
						wantProblem(t, err, api.CodeOvertaken, id)
					}
				})
			}
			calls.Wait()
			state := Must(client.Sandbox(t.Context(), id))(t).State
			Equal(t, "whether "+string(state)+" is a state to end in", slices.Contains([]api.State{api.StateRunning, api.StatePaused, api.StateSuspended}, state), true)
			Equal(t, "its VMs", slotsOf(t, id) == 1, state.HasVM())
			Equal(t, "its memory", note(t, ""), "abc")
		}
	})

	t.Run("a damaged copy on the host is fetched again", func(t *testing.T) {
		suspend(t, id)
		Check(t, os.Truncate(filepath.Join(string(local.VMs()), "snapshots", latestSnapshot(t, id), "state"), 100))
		Equal(t, "its memory", note(t, "d"), "abcd")
	})

	t.Run("one from another class of host is refused by name", func(t *testing.T) {
		suspend(t, id)
		snapshot, db := latestSnapshot(t, id), database(t)
		Must(db.Exec(t.Context(), `UPDATE snapshots SET class = 'an older hypervisor; ' || class WHERE id = $1`, snapshot))(t)
		_, err := wake(t.Context(), id)
		wantProblem(t, err, api.CodeSnapshotUnusable, snapshot+` was made under "an older hypervisor"`)
		Must(db.Exec(t.Context(), `UPDATE snapshots SET class = replace(class, 'an older hypervisor; ', '') WHERE id = $1`, snapshot))(t)
		Equal(t, "its memory", note(t, "e"), "abcde")
	})

	t.Run("damaged memory is refused by name and kept, and the disk still boots", func(t *testing.T) {
		// Two snapshots of a stopped VM share their disk, so the second adds only memory.
		note(t, "f")
		Must(client.PauseSandbox(t.Context(), id))(t)
		Check(t, client.DeleteSnapshot(t.Context(), Must(client.CreateSnapshot(t.Context(), id, api.CreateSnapshot{}))(t).ID))
		before := chunks(t)
		suspend(t, id)
		emptyCache(t)
		var newest string
		var errs []error
		for _, chunk := range chunks(t) {
			if !slices.Contains(before, chunk) {
				newest, errs = chunk, append(errs, os.Truncate(chunk, 20))
			}
		}
		Check(t, errors.Join(errs...))
		_, err := client.Run(t.Context(), id, api.RunCommand{Cmd: "true"})
		wantProblem(t, err, api.CodeSnapshotUnusable, latestSnapshot(t, id)+" cannot be read: a chunk of the snapshot is damaged")
		wantState(t, api.StateSuspended, "disk_only")
		Must(os.Stat(newest))(t)

		Equal(t, "what it woke from", Must(client.WakeSandbox(t.Context(), id, api.Wake{DiskOnly: true}))(t).WokeFrom, api.FromDisk)
		Equal(t, "its disk", sh(t, id, "cat /root/log"), "abcdef")
	})
}
