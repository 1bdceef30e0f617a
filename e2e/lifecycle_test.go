package e2e_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func statesOf(t testing.TB, id string) (states string) {
	t.Helper()
	for _, event := range Must(client.SandboxEvents(t.Context(), id))(t) {
		states += string(event.State) + " "
	}
	return strings.TrimSpace(states)
}

func wake(ctx context.Context, id string) (api.Sandbox, error) {
	return client.WakeSandbox(ctx, id, api.Wake{})
}

func TestAPausedSandboxLosesNothing(t *testing.T) {
	g := newGuest(t, allowing("paused.test"))
	output, writer := io.Pipe()
	ended := make(chan api.Command, 1)
	go func() {
		command, err := client.Stream(t.Context(), g.id, api.RunCommand{Cmd: "until [ -e /stop ]; do echo $((++n)) $EPOCHSECONDS; sleep 0.1; done"}, api.Watcher{Stdout: writer})
		_ = writer.CloseWithError(err)
		ended <- command
	}()
	lines := bufio.NewReader(output)
	Must(lines.ReadString('\n'))(t)
	var rest []byte
	var reading sync.WaitGroup
	reading.Go(func() { rest, _ = io.ReadAll(lines) })

	outputOf(t, yurt("pause", g.id))
	paused := time.Now().Unix()
	Equal(t, "the state after a second pause", Must(client.PauseSandbox(t.Context(), g.id))(t).State, api.StatePaused)
	for _, name := range []string{stack.Gateway, stack.Driver} {
		kill(t, pidOf(t, name))
	}
	awaitHealthy(t)
	terms := boundTo("paused.test")
	terms.Placeholder = "LATE"
	store(t, client, api.Owner{}, "late", terms)
	g.set(t, using("late", "paused.test"))
	// Long enough for a guest that ran on, or one with a stale clock, to show it.
	time.Sleep(time.Until(time.Unix(paused+3, 0)))
	woken := time.Now().Unix()
	outputOf(t, yurt("wake", g.id))
	Equal(t, "a placeholder that was set meanwhile", sh(t, g.id, "echo $LATE"), "yurt-placeholder-for-late")
	if clock := Must(strconv.ParseInt(sh(t, g.id, "sleep 0.3; touch /stop; echo $EPOCHSECONDS"), 10, 64))(t); clock < woken || clock > time.Now().Unix() {
		t.Errorf("the guest's clock says %d, just after %d", clock, woken)
	}
	reading.Wait()
	Equal(t, "how the stream ended", (<-ended).Reason, api.ReasonExited)
	for i, line := range strings.Split(strings.TrimSpace(string(rest)), "\n") {
		var count int
		var at int64
		if Must(fmt.Sscan(line, &count, &at))(t); count != i+2 || at > paused && at < woken {
			t.Errorf("line %d is %q, around a pause from %d to %d", i+2, line, paused, woken)
		}
	}
	awaitStatus(t, g, "https://paused.test/", http.StatusOK)
	Equal(t, "the states", statesOf(t, g.id), "creating running pausing paused waking running")
}

func TestWaking(t *testing.T) {
	id := create(t, api.CreateSandbox{}).ID
	pause := func(headers ...string) api.State {
		return decode[api.Sandbox](t, request(t, http.MethodPost, "/sandboxes/"+id+"/pause", "", headers...), http.StatusOK).State
	}

	t.Run("a command wakes it, and a repeated pause does not undo that", func(t *testing.T) {
		Equal(t, "the state", pause("Idempotency-Key", id), api.StatePaused)
		Equal(t, "the output", sh(t, id, "echo awake"), "awake")
		Equal(t, "the state", pause("Idempotency-Key", id), api.StateRunning)
	})

	t.Run("racing calls end in the state that the record has", func(t *testing.T) {
		for range 5 {
			var calls sync.WaitGroup
			for _, call := range []func(context.Context, string) (api.Sandbox, error){client.PauseSandbox, wake, client.PauseSandbox, wake} {
				calls.Go(func() {
					if _, err := call(t.Context(), id); err != nil {
						wantProblem(t, err, api.CodeOvertaken, id)
					}
				})
			}
			calls.Wait()
			var record struct{ Rest struct{ Stopped bool } }
			slot, _ := slotOf(t, id)
			Check(t, atomicfile.ReadJSON(filepath.Join(slot, "slot.json"), &record))
			Equal(t, "the state", Must(client.Sandbox(t.Context(), id))(t).State, map[bool]api.State{true: api.StatePaused, false: api.StateRunning}[record.Rest.Stopped])
			Equal(t, "the output", sh(t, id, "echo awake"), "awake")
		}
	})

	t.Run("a pause that a crash interrupts is finished", func(t *testing.T) {
		release := hold(t, stack.Host)
		decode[api.Sandbox](t, request(t, http.MethodPost, "/sandboxes/"+id+"/pause", "", "Prefer", "respond-async"), http.StatusAccepted)
		kill(t, pidOf(t, stack.Control))
		release()
		awaitState(t, id, api.StatePaused)
	})

	t.Run("it can opt out", func(t *testing.T) {
		Equal(t, "the state", Must(client.UpdateSandbox(t.Context(), id, api.UpdateSandbox{AutoWake: new(false)}))(t).State, api.StatePaused)
		_, err := client.Run(t.Context(), id, api.RunCommand{Cmd: "true"})
		wantProblem(t, err, api.CodeSandboxPaused, "wake it")
	})

	t.Run("one whose VM dies while paused fails", func(t *testing.T) {
		_, pid := slotOf(t, id)
		kill(t, pid)
		awaitState(t, id, api.StateFailed)
		_, err := client.Run(t.Context(), id, api.RunCommand{Cmd: "true"})
		wantProblem(t, err, api.CodeSandboxNotRunning, "failed")
	})
}

func TestATimeToLiveEndsInADeleteUnlessRenewed(t *testing.T) {
	kept := create(t, api.CreateSandbox{TTLSeconds: 3600, Metadata: map[string]string{"a": "b"}})
	if left := time.Until(*kept.ExpiresAt); left < 59*time.Minute || left > time.Hour {
		t.Errorf("it expires in %v", left)
	}
	doomed := outputOf(t, yurt("create", "--ttl", "1h"))
	deleteLater(t, doomed)
	Must(client.PauseSandbox(t.Context(), doomed))(t)
	outputOf(t, yurt("renew", doomed, "--ttl", "1s"))
	Contains(t, "the reason", awaitState(t, doomed, api.StateDeleted).Reason, "time to live")
	_, err := client.UpdateSandbox(t.Context(), doomed, api.UpdateSandbox{TTLSeconds: new(60)})
	wantProblem(t, err, api.CodeSandboxNotRunning, "time to live")

	relabelled := Must(client.UpdateSandbox(t.Context(), kept.ID, api.UpdateSandbox{Metadata: map[string]string{}}))(t)
	Equal(t, "what is left after new labels", fmt.Sprint(relabelled.State, relabelled.Metadata, relabelled.ExpiresAt), fmt.Sprint(api.StateRunning, map[string]string{}, kept.ExpiresAt))
	Equal(t, "the expiry once removed", Must(client.UpdateSandbox(t.Context(), kept.ID, api.UpdateSandbox{TTLSeconds: new(0)}))(t).ExpiresAt, nil)
}

func TestAFilterDeletesMany(t *testing.T) {
	batch, other := map[string]string{"batch": "a"}, newTenant(t, "bulk", "other", false)
	spared := []*guest{
		newGuestOf(t, client, api.CreateSandbox{Metadata: map[string]string{"batch": "b"}}), newGuestOf(t, other, api.CreateSandbox{Metadata: batch}),
	}
	doomed := []string{create(t, api.CreateSandbox{Metadata: batch}).ID, create(t, api.CreateSandbox{Metadata: batch}).ID}
	Must(client.PauseSandbox(t.Context(), doomed[0]))(t)
	for _, query := range []string{"", "?user_id=", "?state=running&user_id=", "?metadata=batch", "?limit=1&state=running"} {
		decode[api.Problem](t, request(t, http.MethodDelete, "/sandboxes"+query, ""), http.StatusBadRequest)
	}
	Equal(t, "the output", outputOf(t, yurt("rm", "-m", "batch=a")), "Deleted 2.")
	for _, id := range doomed {
		Equal(t, "the state", Must(client.Sandbox(t.Context(), id))(t).State, api.StateDeleted)
	}
	for _, g := range spared {
		Equal(t, "the output", g.try(t, "echo spared"), "spared")
	}
}

func TestFailedAndSuspendedSandboxesAreKeptForTheirRetention(t *testing.T) {
	suspended := create(t, api.CreateSandbox{}).ID
	suspend(t, suspended)
	running, failed := create(t, api.CreateSandbox{}).ID, create(t, api.CreateSandbox{}).ID
	disk, pid := slotOf(t, failed)
	kill(t, pid)
	awaitState(t, failed, api.StateFailed)
	t.Cleanup(func() { Check(t, up("--failed-retention", "0", "--suspended-retention", "0")) })
	Check(t, up("--failed-retention", "1s"))
	Contains(t, "the reason", awaitState(t, failed, api.StateDeleted).Reason, "kept for long enough")
	_, err := os.Stat(disk)
	Equal(t, "whether its files are gone", os.IsNotExist(err), true)
	Equal(t, "the suspended one's state", Must(client.Sandbox(t.Context(), suspended))(t).State, api.StateSuspended)
	Check(t, up("--suspended-retention", "1s"))
	Contains(t, "the reason", awaitState(t, suspended, api.StateDeleted).Reason, "was suspended")
	Equal(t, "the output", sh(t, running, "echo spared"), "spared")
}
