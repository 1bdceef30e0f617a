package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"os"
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
		if left := Must(os.ReadDir(from.path("yurt/vms/slots")))(t); len(left) > 0 {
			return fmt.Errorf("the host still has the slots %v", left)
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

	// With nowhere to go, they run on.
	back := c.node(t, to).ID
	finish = c.count(t, paused)
	outputOf(t, nomadCLI(t, nomadToken, "node", "drain", "-enable", "-detach", "-no-deadline", "-ignore-system", "-yes", back))
	Eventually(t, func() error {
		if c.leader(t).taskLogCount("control", "no other host can take") == 0 {
			return errors.New("the leader has not said that they stay")
		}
		return nil
	})
	c.awaitHost(t, to, func(host api.Host) bool { return host.State == api.HostDraining && host.Sandboxes == 3 })
	// Near a deadline they are stored all the same, and wake when there is room.
	outputOf(t, nomadCLI(t, nomadToken, "node", "drain", "-enable", "-deadline", "100s", "-ignore-system", "-yes", back))
	c.await(t, paused, api.StateRestoring, nil)
	Must(c.nomad.Nodes().ToggleEligibility(node, true, nil))(t)
	for _, id := range ids {
		c.await(t, id, api.StateRunning, from)
	}

	// Under force, Nomad stops the slots first and the driver saves them.
	Must(c.nomad.Nodes().ToggleEligibility(back, true, nil))(t)
	outputOf(t, nomadCLI(t, nomadToken, "node", "drain", "-enable", "-force", "-ignore-system", "-yes", node))
	for _, id := range ids {
		c.await(t, id, api.StateRunning, to)
	}
	finish()
	recall()
	Must(c.nomad.Nodes().ToggleEligibility(node, true, nil))(t)
}
