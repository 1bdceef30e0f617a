package fleet_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func (c *cluster) awaitFailed(t *testing.T, since time.Time, ids ...string) {
	t.Helper()
	for _, id := range ids {
		Contains(t, "the reason", c.await(t, id, api.StateFailed, nil).Reason, "stopped answering")
	}
	t.Logf("its sandboxes were marked after %.1f s", time.Since(since).Seconds())
}

func (c *cluster) testPartition(t *testing.T) {
	cut, rest := c.hosts[0], c.hosts[1]
	caller := api.CreateSandbox{Network: &api.Network{Allow: api.Hosts("origin.test")}}
	Must(c.CreateVolume(t.Context(), api.CreateVolume{Name: "cut", SizeMB: 64}))(t)
	t.Cleanup(func() { Check(t, c.DeleteVolume(context.Background(), "cut")) })
	mounting := api.CreateSandbox{Volumes: []api.Mount{{Name: "cut", Path: "/v"}}}
	ids := c.createOn(t, cut, caller, connected, caller, mounting)
	moved, left, deleted, expired := ids[0], ids[1], ids[2], ids[3]
	c.sh(t, expired, "echo unstored >/v/note")
	Must(c.CreateSnapshot(t.Context(), left, api.CreateSnapshot{}))(t)

	c.sh(t, moved, "echo before >/root/note")
	Must(c.CreateSnapshot(t.Context(), moved, api.CreateSnapshot{}))(t)
	c.sh(t, moved, "echo after >/root/note")
	// This is in no snapshot, so only the stale copy has it.
	Must(c.Run(t.Context(), moved, api.RunCommand{Cmd: "while :; do curl -s -m 5 http://origin.test/stale; sleep 0.3; done", Background: true}))(t)
	recall := c.remember(t, left)
	staleCalls := func() int { return len(c.world.Got("origin.test/stale")) }

	cut.partition(t)
	c.awaitFailed(t, time.Now(), ids...)
	marked := staleCalls()
	Must(c.UpdateSandbox(t.Context(), expired, api.UpdateSandbox{TTLSeconds: new(1)}))(t)
	// Until the lease is over, nothing may be promised of what the host's guests can reach.
	impatient := c.impatient()
	_, err := impatient.WakeSandbox(t.Context(), moved, api.Wake{WaitSeconds: new(1.0)})
	wantProblem(t, err, api.CodeUnavailable, "lease ends in")
	_, err = impatient.SetCredential(t.Context(), api.Owner{}, "token", credential)
	wantProblem(t, err, api.CodeUnavailable, cut.name)

	c.wantWake(t, moved, rest, api.FromSnapshot)
	woken := staleCalls()
	Equal(t, "whether the stale copy had its network until the lease lapsed", woken > marked, true)
	Equal(t, "the file", c.sh(t, moved, "cat /root/note; curl -fs -o /dev/null http://origin.test/"), "before")
	Must(impatient.SetCredential(t.Context(), api.Owner{}, "token", credential))(t)
	Check(t, c.DeleteSandbox(t.Context(), deleted))
	c.awaitWarm(t)
	Equal(t, "where a new sandbox goes", c.create(t, api.CreateSandbox{}).Host, rest.name)

	// A wake that finds no room gives up nothing.
	restNode := c.node(t, rest).ID
	Must(c.nomad.Nodes().ToggleEligibility(restNode, false, nil))(t)
	for {
		filler, err := c.CreateSandbox(t.Context(), api.CreateSandbox{})
		if err != nil {
			break
		}
		defer func() { Check(t, c.DeleteSandbox(t.Context(), filler.ID)) }()
	}
	_, err = c.WakeSandbox(t.Context(), left, api.Wake{WaitSeconds: new(1.0)})
	wantProblem(t, err, api.CodeNoCapacity, "")
	Must(c.nomad.Nodes().ToggleEligibility(restNode, true, nil))(t)
	c.await(t, expired, api.StateDeleting, cut)

	cut.heal(t)
	awaitGone(t, cut, moved)
	awaitGone(t, cut, deleted)
	Equal(t, "the stale copy's calls since the wake", staleCalls()-woken, 0)
	c.await(t, left, api.StateFailed, cut)
	Equal(t, "what the one that was left wakes from", Must(c.WakeSandbox(t.Context(), left, api.Wake{}))(t).WokeFrom, api.FromMemory)
	recall()
	c.wantInjection(t, left)
	c.await(t, expired, api.StateDeleted, nil)
	Equal(t, "the volume of the one whose time ran out", c.sh(t, c.create(t, mounting).ID, "cat /v/note"), "unstored")
}

func (c *cluster) leader(t *testing.T) *machine {
	conn := Must(pgx.Connect(t.Context(), databaseURL))(t)
	defer conn.Close(context.Background())
	var address string
	Eventually(t, func() error {
		return conn.QueryRow(t.Context(), `SELECT host(client_addr) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND granted`).Scan(&address)
	})
	return c.controls[slices.IndexFunc(c.controls, func(m *machine) bool { return m.ip == address })]
}

// The leader goes too, as it might with a rack.
func (c *cluster) testLoss(t *testing.T) {
	dead, rest, leader := c.hosts[1], c.hosts[0], c.leader(t)
	ids := c.createOn(t, dead, api.CreateSandbox{}, api.CreateSandbox{}, api.CreateSandbox{})
	saved, unsaved, asleep := ids[0], ids[1], ids[2]
	recallSaved, recallAsleep := c.remember(t, saved), c.remember(t, asleep)
	Must(c.CreateSnapshot(t.Context(), saved, api.CreateSnapshot{}))(t)
	Must(c.SuspendSandbox(t.Context(), asleep, api.Suspend{}))(t)
	c.sh(t, unsaved, "echo synced >/root/note; sync")

	survivor := *c.Client
	survivor.HTTP = c.replica(c.controls[1-slices.Index(c.controls, leader)])
	started, ended := make(chan struct{}), make(chan api.Command, 1)
	go func() {
		command, _ := survivor.Stream(t.Context(), unsaved, api.RunCommand{Cmd: "sleep infinity"}, api.Watcher{Started: func(api.Command) { close(started) }})
		ended <- command
	}()
	<-started

	dead.cutPower(t)
	leader.cutPower(t)
	c.awaitFailed(t, time.Now(), saved, unsaved)
	Equal(t, "how an open command ended", (<-ended).Reason, api.ReasonSandboxLost)
	c.awaitHost(t, dead, func(host api.Host) bool { return host.State == api.HostLost && host.Failed == 2 })
	_, err := c.WakeSandbox(t.Context(), unsaved, api.Wake{})
	wantProblem(t, err, api.CodeSnapshotNotFound, "only if host "+dead.name+" returns")
	c.wantWake(t, asleep, rest, api.FromMemory)
	recallAsleep()
	c.wantWake(t, saved, rest, api.FromSnapshot)
	recallSaved()
	c.awaitWarm(t)

	c.join(t, dead)
	c.join(t, leader)
	c.awaitWell(t)
	awaitGone(t, dead, saved)
	Equal(t, "what it wakes from once its host is back", Must(c.WakeSandbox(t.Context(), unsaved, api.Wake{}))(t).WokeFrom, api.FromDisk)
	Equal(t, "its file", c.sh(t, unsaved, "cat /root/note"), "synced")
}
