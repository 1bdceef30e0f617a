package fleet_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/proc"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func (c *cluster) testDrain(t *testing.T) {
	from, to := c.hosts[0], c.hosts[1]
	Must(c.CreateVolume(t.Context(), api.CreateVolume{Name: "moved", SizeMB: 64}))(t)
	t.Cleanup(func() { Check(t, c.DeleteVolume(context.Background(), "moved")) })
	withVolume := connected
	withVolume.Volumes = []api.Mount{{Name: "moved", Path: "/v"}}
	ids := c.createOn(t, from, withVolume, api.CreateSandbox{}, api.CreateSandbox{})
	running, paused, failed := ids[0], ids[1], ids[2]

	finish, recall := c.count(t, running), c.remember(t, paused)
	c.sh(t, running, "echo unsynced >/v/note")
	Must(c.PauseSandbox(t.Context(), paused))(t)
	c.sh(t, failed, "echo synced >/root/note; sync")
	var record struct{ Process proc.ID }
	Check(t, atomicfile.ReadJSON(slotFile(from, failed), &record))
	outputOf(t, from.command("sh", "-c", fmt.Sprint("kill -s KILL ", record.Process.PID)))
	c.await(t, failed, api.StateFailed, from)

	// With no deadline, it ends only because the host has been emptied.
	node := c.node(t, from).ID
	load := c.startLoad(t)
	drain := nomadCLI(t, nomadToken, "node", "drain", "-enable", "-no-deadline", "-ignore-system", "-yes", node)
	outputOf(t, drain)
	c.awaitHost(t, from, func(host api.Host) bool { return host.Sandboxes+host.Failed == 0 })
	load.finish(t)
	Eventually(t, func() error {
		if left, err := inventory(t.Context(), from); err != nil || len(left.Slots) > 0 {
			return fmt.Errorf("the host still has %+v (%v)", left.Slots, err) //nolint:errorlint // It may be nil.
		}
		return nil
	})

	Equal(t, "what the running one woke from", c.await(t, running, api.StateRunning, to).WokeFrom, api.FromMemory)
	finish()
	Equal(t, "its volume", c.sh(t, running, "cat /v/note"), "unsynced")
	c.wantInjection(t, running)
	c.await(t, paused, api.StateSuspended, nil)
	recall()
	c.await(t, failed, api.StateFailed, nil)
	c.wantWake(t, failed, to, api.FromDisk)
	Equal(t, "the failed one's disk", c.sh(t, failed, "cat /root/note"), "synced")
	c.awaitWarm(t)
	Must(c.nomad.Nodes().ToggleEligibility(node, true, nil))(t)
}
