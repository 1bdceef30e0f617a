package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// hold kills one of the stack's processes, and keeps it down until release is called.
func hold(t *testing.T, name string) (release func()) {
	t.Helper()
	supervisor := pidOf(t, stack.Supervisor)
	Check(t, syscall.Kill(supervisor, syscall.SIGSTOP))
	release = sync.OnceFunc(func() { Check(t, syscall.Kill(supervisor, syscall.SIGCONT)) })
	t.Cleanup(release)
	if name != "" {
		kill(t, pidOf(t, name))
	}
	return release
}

// awaitArrival waits for something that a guest sends without being asked.
func awaitArrival(t *testing.T, part string, count int) {
	t.Helper()
	Eventually(t, func() error {
		if got := len(world.Got(part)); got < count {
			return fmt.Errorf("%q has arrived %d times, and not %d", part, got, count)
		}
		return nil
	})
}

func TestAFailedUpdateLoosensNothingAndARestartKeepsThePolicy(t *testing.T) {
	secret := store(t, client, api.Owner{}, "restarted", boundTo("restarted.test"))
	g := newGuest(t, using("restarted", "restarted.test", testnet.Public+":"+testnet.EchoPort))
	background(t, g.id, api.RunCommand{Cmd: "while sleep 0.2; do echo beat >/dev/tcp/" + testnet.Public + "/5432; echo loosened >/dev/tcp/" + testnet.Public2 + "/5432; done"})
	awaitArrival(t, "beat", 1)
	_, err := client.SetNetwork(t.Context(), g.id, allowing("*", "a b"))
	wantProblem(t, err, api.CodeInvalidRequest, "allow[1]")

	release := hold(t, stack.Gateway)
	impatient := *client
	impatient.Patience = -1
	// Two overlap, so that neither may take the other's policy for the earlier one.
	var updates sync.WaitGroup
	for range 2 {
		updates.Go(func() {
			_, err := impatient.SetNetwork(context.Background(), g.id, allowing("*"))
			wantProblem(t, err, api.CodeUnavailable, "try again")
		})
	}
	updates.Wait()
	beats := len(world.Got("beat"))
	release()

	awaitArrival(t, "beat", beats+3)
	Eventually(t, func() error {
		if reply := g.get(t, "https://restarted.test/bearer"); reply.status != http.StatusOK {
			return fmt.Errorf("%+v", reply)
		}
		return nil
	})
	Equal(t, "the token", g.bearerAt(t, "restarted.test"), secret)
	neverArrived(t, "loosened")
	Equal(t, "the recorded policy", Must(client.Sandbox(t.Context(), g.id))(t).Network.Allow[0].Host, "restarted.test")
}

func TestADeleteThatCannotReachTheVMClosesItsNetwork(t *testing.T) {
	g := newGuest(t, allowing("undeleted.test"))
	open := g.stream(t, "undeleted.test", false)
	release := hold(t, stack.Host)
	decode[api.Sandbox](t, request(t, http.MethodDelete, "/sandboxes/"+g.id, "", "Prefer", "respond-async"), http.StatusAccepted)
	Eventually(t, func() error {
		if open.flows() {
			return errors.New("the stream still flows")
		}
		return nil
	})
	Equal(t, "the sandbox's state", Must(client.Sandbox(t.Context(), g.id))(t).State, api.StateDeleting)
	_, pid := slotOf(t, g.id)
	Check(t, syscall.Kill(pid, 0))
	release()
	awaitState(t, g.id, api.StateDeleted)
	awaitHealthy(t)
}

func TestAGuestThatStallsHoldsNoRevocationBack(t *testing.T) {
	terms := boundTo("stalled.test")
	terms.Placeholder = "STALLED"
	store(t, client, api.Owner{}, "stalled", terms)
	g := newGuest(t, using("stalled", "stalled.test"))
	_, pid := slotOf(t, g.id)
	Check(t, syscall.Kill(pid, syscall.SIGSTOP))
	impatient := *client
	impatient.Patience = -1
	err := impatient.DeleteCredential(t.Context(), api.Owner{}, "stalled")
	Check(t, errors.Join(err, syscall.Kill(pid, syscall.SIGCONT)))
	Equal(t, "the token", g.bearerAt(t, "stalled.test"), "")
	Eventually(t, func() error {
		if left := g.try(t, "echo $STALLED"); left != "" {
			return errors.New("the placeholder is still " + left)
		}
		return nil
	})
}
