package scale_test

import (
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/fleet/fleettest"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	runningEach, warmEach = 100, 2
	// A host's first few sandboxes have a network.
	networkedEach = 50
	// few is how many sandboxes a narrow filter finds, at either size.
	few = 20
)

// seed fills the hosts and the record alike. All sandboxes are one project's, which is the
// hardest case for its lists and its quota.
func (d *deployment) seed() {
	var sandboxes, slots [][]any
	d.running = make([][]string, len(d.Hosts))
	later, total := time.Now().Add(6*time.Hour), len(d.Hosts)*runningEach
	add := func(id string, state api.State, host, job string, network *api.Network) {
		n := len(sandboxes)
		labels, user := map[string]string{"team": fmt.Sprint(n % 10), "task": id}, fmt.Sprint("user-", n/few)
		if state == api.StateRunning && len(slots)%(total/few) == 0 {
			labels["run"] = "rare"
		}
		sandboxes = append(sandboxes, []any{
			id, d.project, state, fleettest.Pool, fleettest.Shape, "{}", labels, user, host, task.Firecracker, job,
			later, false, false, network, fleettest.RootID, later, 6 * time.Hour, later,
		})
	}
	for range few {
		add(store.NewID("s"), api.StateFailed, "", "", nil)
	}
	for turn := range runningEach {
		for i, host := range d.Hosts {
			sandbox := hostapi.Sandbox{ID: store.NewID("s"), Generation: 1}
			job := host.Seed(sandbox)
			var network *api.Network
			if turn < networkedEach {
				network = &api.Network{Allow: []api.Rule{{Host: "example.test"}}}
				Must(host.Gateway.Enforce(d.Context(), hostapi.Egress{Sandbox: sandbox}))(d)
			}
			add(sandbox.ID, api.StateRunning, host.Name, job, network)
			slots, d.running[i] = append(slots, []any{job, fleettest.Pool, fleettest.PoolRevision, "claimed"}), append(d.running[i], sandbox.ID)
			if i%10 == 0 {
				add(store.NewID("s"), api.StateSuspended, "", "", nil)
				add(store.NewID("s"), api.StateDeleted, host.Name, "", nil)
			}
		}
	}
	for _, host := range d.Hosts {
		for range warmEach {
			slots = append(slots, []any{host.Seed(hostapi.Sandbox{}), fleettest.Pool, fleettest.PoolRevision, "spare"})
		}
	}
	Must(d.db.CopyFrom(d.Context(), pgx.Identifier{"sandboxes"}, []string{
		"id", "project_id", "state", "pool", "shape", "env", "metadata", "user_id", "host", "hypervisor", "slot_job",
		"deadline", "patient", "announced", "network", "egress_root", "expires_at", "idle_timeout", "idle_at",
	}, pgx.CopyFromRows(sandboxes)))(d)
	Must(d.db.CopyFrom(d.Context(), pgx.Identifier{"slots"}, []string{"job", "pool", "revision", "state"}, pgx.CopyFromRows(slots)))(d)
	d.exec(`
		WITH taken AS (
			INSERT INTO snapshots (id, project_id, kind, state, listed, sandbox_id, generation, step, volume_id, drive, host, parent_id, shape, env, egress_root)
			SELECT 'snap' || id, project_id, 'suspend', 'stored', false, id, 1, 1, '', -1, '', '', shape, env, '' FROM sandboxes WHERE state = 'suspended'
			RETURNING id, sandbox_id
		)
		UPDATE sandboxes s SET snapshot_id = taken.id FROM taken WHERE s.id = taken.sandbox_id`)
	d.exec(`INSERT INTO vault_identities SELECT id, now() - interval '1 hour' FROM sandboxes WHERE network IS NOT NULL AND position % 5 = 0`)
	d.Publish(d)
}
