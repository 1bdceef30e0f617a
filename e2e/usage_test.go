package e2e_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestUsageFollowsTheWorkloadAndWakesNothing(t *testing.T) {
	id := create(t, api.CreateSandbox{}).ID
	read := func() api.SandboxUsage { return Must(client.SandboxUsage(t.Context(), id))(t) }
	before := read()
	if before.Host == nil || before.Guest == nil {
		t.Fatalf("the usage is %+v", before)
	}

	const amount = 16 << 20
	worker := background(t, id, api.RunCommand{Cmd: fmt.Sprintf("fallocate -l %d /dev/shm/memory; cp --sparse=never /dev/shm/memory /disk; sync; while :; do :; done", amount)})
	Eventually(t, func() error {
		now := read()
		if host, guest := now.Host, now.Guest; guest == nil || host.CPUPercent < 10 || host.CPUSeconds <= before.Host.CPUSeconds || guest.Tasks != 1 ||
			min(host.MemoryBytes-before.Host.MemoryBytes, host.DiskBytes-before.Host.DiskBytes, guest.DiskBytes-before.Guest.DiskBytes) < amount || guest.MemoryBytes < amount {
			return fmt.Errorf("the host went from %+v to %+v, and the guest from %+v to %+v", before.Host, host, before.Guest, guest)
		}
		return nil
	})
	Contains(t, "the table", outputOf(t, yurt("usage", id)), "THE GUEST SAYS")
	Check(t, client.Signal(t.Context(), id, worker, "KILL"))

	Must(client.PauseSandbox(t.Context(), id))(t)
	paused := read()
	Equal(t, "a paused one's state, and whether its host and guest report", fmt.Sprint(paused.State, " ", paused.Host != nil, paused.Guest != nil), "paused true false")
	Must(client.WakeSandbox(t.Context(), id, api.Wake{}))(t)

	Must(client.UpdateSandbox(t.Context(), id, api.UpdateSandbox{IdleTimeoutSeconds: new(3)}))(t)
	Eventually(t, func() error {
		if read().State != api.StateSuspended {
			return errors.New("reading its usage keeps it awake")
		}
		return nil
	})
	Equal(t, "a suspended one's usage", read(), api.SandboxUsage{State: api.StateSuspended, Resources: before.Resources})
	Equal(t, "its states", statesOf(t, id), "creating running pausing paused waking running suspending suspended")
}
