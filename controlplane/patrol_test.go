package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/controlplane/fleet/fleettest"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/testserver"
)

var discard = slog.New(slog.DiscardHandler)

func eventuallyTrue(t *testing.T, what string, holds func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if !holds() {
			return errors.New("still waiting until " + what)
		}
		return nil
	})
}

// Each case has a host of its own, which has been visited and is quiet. So only the
// word that the case is about can bring the leader back.
func TestTheLeaderFollowsChangeWithoutConsul(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), testserver.Postgres(t, "-F").URL
	records, db := Must(store.Open(ctx, url))(t), Must(pgxpool.New(ctx, url))(t)
	t.Cleanup(func() { records.Close(); db.Close() })

	type subject struct {
		*fleettest.Host
		store.Identity
		id string
	}
	sql := func(statement string) func(subject) error {
		return func(s subject) error { _, err := db.Exec(ctx, statement, s.id); return err }
	}
	isIn := func(state api.State) func(subject) bool {
		return func(s subject) bool { return Must(records.Sandbox(ctx, s.id))(t).State == state }
	}
	released := func(s subject) bool { return !s.Holds(s.id) }
	enforced := func(s subject) bool {
		state, present := s.Gateway.Enforced()[s.id]
		return present && state.Revision == Must(records.Egress(ctx, s.id))(t).Revision
	}
	cases := map[string]struct {
		change func(subject) error
		mended func(subject) bool
	}{
		"a VM dies":          {func(s subject) error { s.Crash(s.id); return nil }, isIn(api.StateFailed)},
		"a gateway restarts": {func(s subject) error { s.Gateway.Restart(); return nil }, enforced},
		"an orphan appears": {
			func(s subject) error { s.Seed(hostapi.Sandbox{ID: "orphan"}); return nil },
			func(s subject) bool { return !s.Holds("orphan") },
		},
		// The leader gives this create up some seconds after its visit, and the row never names the host.
		"a claim lands while its create looks elsewhere": {
			func(s subject) error {
				row, err := records.InsertSandbox(ctx, store.Sandbox{ID: "astray", Project: s.Project}, store.Attempt{}, nil)
				s.Seed(row.Ref())
				return err
			},
			func(s subject) bool { return !s.Holds("astray") },
		},
		"a gateway has an event": {
			func(s subject) error {
				s.Gateway.Log(api.AuditEvent{ID: "event", At: time.Now(), Verdict: api.VerdictDenied, Sandbox: s.id})
				return nil
			},
			func(s subject) bool {
				return len(Must(records.AuditEvents(ctx, s.Tenant, api.AuditFilter{Sandbox: s.id}, time.Now(), "", 9))(t)) == 1
			},
		},
		"an unknown snapshot appears": {
			func(s subject) error { s.Cache("unknown"); return nil },
			func(s subject) bool { return !s.Holds("unknown") },
		},
		// The rest are what a replica leaves when it dies after a commit.
		"a snapshot is deleted":     {sql(`DELETE FROM snapshots WHERE sandbox_id = $1`), func(s subject) bool { return !s.Holds("snap" + s.id) }},
		"a create is forgotten":     {sql(`DELETE FROM sandboxes WHERE id = $1`), released},
		"a sandbox leaves its host": {sql(`UPDATE sandboxes SET state = 'suspended', host = '' WHERE id = $1`), released},
		"a create is given up":      {sql(`UPDATE sandboxes SET state = 'failed', slot_job = '' WHERE id = $1`), released},
		"a network changes":         {sql(`UPDATE sandboxes SET network_version = 9 WHERE id = $1`), enforced},
		"a project's ceiling changes": {
			func(s subject) error { return records.SetCeiling(ctx, &api.Ceiling{}, store.Change{Tenant: s.Tenant}) }, enforced,
		},
		"an organisation's ceiling changes": {
			func(s subject) error {
				return records.SetCeiling(ctx, &api.Ceiling{}, store.Change{Tenant: store.Tenant{Org: s.Org}})
			}, enforced,
		},
		"a credential changes": {
			func(s subject) error {
				key := store.CredentialKey{Owner: store.Owner{Tenant: s.Tenant, Sandbox: s.id}, Name: "token"}
				_, err := records.SetCredential(ctx, key, api.Terms{}, store.Change{}, func() error { return nil })
				return err
			}, enforced,
		},
		"a secret changes": {sql(`UPDATE secrets SET revision = 9 WHERE id = $1`), enforced},
		"a sandbox may be idle": {
			sql(`UPDATE sandboxes SET idle_at = now(), idle_timeout = '1 hour' WHERE id = $1`),
			func(s subject) bool {
				return Must(db.Exec(ctx, `SELECT FROM sandboxes WHERE id = $1 AND idle_at > now()`, s.id))(t).RowsAffected() == 1
			},
		},
	}

	consul, registry := testserver.Consul(t)
	cluster := fleettest.Start(t, registry, len(cases)+1, 1)
	subjects := map[string]subject{}
	for name := range cases {
		_, key, err := records.CreateKey(ctx, store.NewKey{Organisation: store.NewID("o"), Project: "project", Name: "key"})
		Check(t, err)
		s := subject{cluster.Hosts[len(subjects)+1], Must(records.Authenticate(ctx, key))(t), store.NewID("s")}
		row := store.Sandbox{ID: s.id, Project: s.Project, Host: s.Name, Generation: 1, Root: fleettest.RootID, Network: &api.Network{Credentials: []string{"token"}}}
		job := s.Seed(row.Ref())
		Must(records.InsertSandbox(ctx, row, store.Attempt{}, nil))(t)
		Check(t, records.AddSlot(ctx, store.Slot{Job: job}))
		row = Must(records.MarkPlaced(ctx, row.Ref(), hostapi.Slot{Job: job}, ""))(t)
		snapshot := Must(records.BeginSnapshot(ctx, row, "", store.Attempt{}))(t)
		Must(db.Exec(ctx, `
			WITH snapshot AS (UPDATE snapshots SET id = 'snap' || $1, state = 'stored' WHERE id = $3),
				rules AS (INSERT INTO header_rules VALUES ($1, $2, 1, 'infinity')),
				secret AS (INSERT INTO secrets (project_id, name, id, live) VALUES ($2, 'key', $1, true))
			UPDATE sandboxes SET network = network || jsonb_build_object('headers', '{"hosts": [{"secrets": ["key"]}]}'::jsonb || jsonb_build_object('id', id))
			WHERE id = $1`, s.id, s.Project, snapshot.ID))(t)
		s.Cache("snap" + s.id)
		subjects[name] = s
	}

	catalog := pool.InNomad(Must(nomad.NewClient(&nomad.Config{Address: cluster.Nomad.URL}))(t), "", discard)
	service := New(ctx, Config{Store: records, Fleet: fleet.New(fleet.InConsul(registry, discard), cluster.Control), Pools: catalog, Log: discard})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(service.Run)

	eventuallyTrue(t, "the pool is warm", func() bool { return service.fleet.Total(fleettest.Pool).Warm == len(cluster.Hosts) })
	consul.Stop()
	for _, s := range subjects {
		eventuallyTrue(t, "a new leader has sent each policy", func() bool { return enforced(s) })
	}
	asked := func() (calls int64) {
		for _, host := range cluster.Hosts {
			calls += host.Asked.Load() + host.Gateway.Asked.Load()
		}
		return calls
	}
	eventuallyTrue(t, "each host has been visited, and then left alone for longer than any round takes", func() bool {
		before := asked()
		time.Sleep(2500 * time.Millisecond)
		return before >= int64(2*len(cluster.Hosts)) && asked() == before
	})

	for name, c := range cases {
		Check(t, c.change(subjects[name]))
	}
	for name, c := range cases {
		eventuallyTrue(t, "all is well after "+name, func() bool { return c.mended(subjects[name]) })
	}
	created := Must(service.CreateSandbox(ctx, Caller{Identity: subjects["a VM dies"].Identity}, api.CreateSandbox{}))(t)
	Equal(t, "a new sandbox's state", created.State, api.StateRunning)
}

func TestAHostStaysDueUntilAVisitSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		visits, outcomes := map[string]int{}, make(chan error)
		var mu sync.Mutex
		r := newRound("test", discard, func(_ context.Context, host string) error {
			mu.Lock()
			visits[host]++
			mu.Unlock()
			if host == "slow" {
				return <-outcomes
			}
			return nil
		})
		run := func(what, want string, due ...string) {
			t.Helper()
			synctest.Wait()
			r.call(due...)
			r.run(t.Context())
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			Equal(t, "the visits "+what, fmt.Sprint(visits), want)
		}
		run("at first", "map[quick:1 slow:1]", "quick", "slow")
		run("while one is under way", "map[quick:2 slow:1]", "quick", "slow")
		outcomes <- nil
		run("after a call that came during one", "map[quick:2 slow:2]")
		outcomes <- errors.New("failed")
		run("after a failure", "map[quick:2 slow:3]")
		outcomes <- errUnsettled
		run("after one that left work", "map[quick:2 slow:4]")
		outcomes <- nil
		run("after a success", "map[quick:2 slow:4]")
	})
}

func TestAHostThatHasLeftIsForgotten(t *testing.T) {
	left, leave := context.WithCancel(t.Context())
	leave()
	p := (&Service{fleet: fleet.New(nil, ""), log: discard}).newPatrol(t.Context())
	for _, host := range []string{"gone", "other"} {
		p.copies.set(host, []string{"shared", "only on " + host})
		p.inventories.Store(host, uint64(1))
		p.primed.Store(poolOnHost{"pool", host}, priming{})
	}
	p.watchHost(left, fleet.Host{Name: "gone"})
	Equal(t, "the copies", fmt.Sprint(p.copies.byHost, p.copies.bySnapshot),
		"map[other:[shared only on other]] map[only on other:map[other:true] shared:map[other:true]]")
	for host, want := range map[string]bool{"gone": false, "other": true} {
		_, marked := p.inventories.Load(host)
		_, primed := p.primed.Load(poolOnHost{"pool", host})
		Equal(t, "whether the mark and the priming of "+host+" are kept", [2]bool{marked, primed}, [2]bool{want, want})
	}
}

// stillService never changes, or else cannot be watched.
type stillService struct{ err error }

func (s stillService) Watch(ctx context.Context, watch hostapi.Watch) (hostapi.Marks, error) {
	marks := hostapi.Marks{Inventory: 1}
	if watch.Known == marks {
		beacon.Sleep(ctx, watch.Wait)
	}
	return marks, s.err
}

func TestAServiceThatSaysNothingIsStillVisited(t *testing.T) {
	visitsIn := func(span time.Duration, service stillService) (visits int) {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), span)
			defer cancel()
			watchService(ctx, service, func(before, now hostapi.Marks) {
				if differs(before.Inventory, now.Inventory) {
					visits++
				}
			})
		})
		return visits
	}
	Equal(t, "the visits to a quiet one, the first included", visitsIn(3*sweepEvery, stillService{}), 1+3)
	Equal(t, "whether one that cannot be watched is always due", visitsIn(10*watchRest-1, stillService{errors.New("not found")}) == 10, true)
}
