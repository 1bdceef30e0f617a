package controlplane

import (
	"context"
	"fmt"
	"maps"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/controlplane/fleet/fleettest"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/testserver"
)

func startRecords(t *testing.T) (*store.Store, *pgxpool.Pool) {
	url := testserver.Postgres(t, "-F").URL
	records, db := Must(store.Open(t.Context(), url))(t), Must(pgxpool.New(t.Context(), url))(t)
	t.Cleanup(func() { records.Close(); db.Close() })
	return records, db
}

func countsOf(p api.PoolPoint) string {
	return fmt.Sprintf("%d creates, %d hits, %d failures", p.Creates, p.Hits, p.Failures)
}

// observations counts each series of the metrics, by its name and its labels' values.
func observations(t *testing.T) map[string]int {
	counts := map[string]int{}
	for _, family := range Must(metrics.Control.Registry.Gather())(t) {
		for _, series := range family.Metric {
			words := []string{family.GetName()}
			for _, label := range series.Label {
				words = append(words, label.GetValue())
			}
			counts[strings.Join(words, " ")] = int(series.GetCounter().GetValue()) + int(series.GetHistogram().GetSampleCount())
		}
	}
	return counts
}

// It is not parallel, since the metrics are the process's.
func TestEachCreateIsCountedOnce(t *testing.T) {
	ctx := t.Context()
	records, db := startRecords(t)
	_, registry := testserver.Consul(t)
	// Nothing is warm but what the test seeds.
	cluster := fleettest.Start(t, registry, 1, 0)
	replica := func() (_ *Service, stop func()) {
		life, end := context.WithCancel(ctx)
		service := New(life, Config{
			Store: records, Fleet: fleet.New(fleet.InConsul(registry, discard), cluster.Control), Log: discard,
			Pools: pool.InNomad(Must(nomad.NewClient(&nomad.Config{Address: cluster.Nomad.URL}))(t), "", discard),
		})
		var running sync.WaitGroup
		running.Go(service.Run)
		stop = func() { end(); running.Wait() }
		t.Cleanup(stop)
		return service, stop
	}
	ours, theirs, operator := newCaller(t, records, api.RoleMember), newCaller(t, records, api.RoleMember), newCaller(t, records, api.RoleOperator)
	before := observations(t)

	// While the test leads, no slot is started or retired.
	var leader sync.WaitGroup
	t.Cleanup(leader.Wait)
	term, resign := context.WithCancel(ctx)
	defer resign()
	leading := make(chan struct{})
	leader.Go(func() { _ = records.Lead(term, func() {}, func(context.Context) { close(leading) }) })
	<-leading
	first, stopFirst := replica()
	second, _ := replica()
	for range 3 {
		Check(t, records.AddSlot(ctx, store.Slot{Job: cluster.Hosts[0].Seed(hostapi.Sandbox{})}))
	}
	cluster.Publish(t)
	eventuallyTrue(t, "both see the slots", func() bool {
		return first.fleet.Total(fleettest.Pool).Warm == 3 && second.fleet.Total(fleettest.Pool).Warm == 3
	})

	keyed := ours
	keyed.IdempotencyKey = "key"
	Must(first.CreateSandbox(ctx, keyed, api.CreateSandbox{}))(t)
	Must(second.CreateSandbox(ctx, keyed, api.CreateSandbox{}))(t)
	Must(second.CreateSandbox(ctx, theirs, api.CreateSandbox{Network: &api.Network{Allow: api.Hosts("a.test")}}))(t)
	async := ours
	async.Async = true
	id := Must(second.CreateSandbox(ctx, async, api.CreateSandbox{}))(t).ID
	eventuallyTrue(t, "it runs", func() bool { return Must(records.Sandbox(ctx, id))(t).State == api.StateRunning })

	_, err := first.CreateSandbox(ctx, ours, api.CreateSandbox{WaitSeconds: new(0.0)})
	Equal(t, "the code with nothing warm", api.CodeOf(err), api.CodeNoCapacity)
	_, err = first.CreateSandbox(ctx, ours, api.CreateSandbox{WaitSeconds: new(0.0), Resources: api.Resources{MemoryMB: 333}})
	Equal(t, "the code for a size with no pool", api.CodeOf(err), api.CodeNoCapacity)
	_, err = first.CreateSandbox(ctx, ours, api.CreateSandbox{Pool: "any text at all"})
	Equal(t, "the code for an unknown pool", api.CodeOf(err), api.CodePoolNotFound)
	awaitWaiting := func() {
		Eventually(t, func() error {
			return db.QueryRow(ctx, `SELECT FROM sandboxes WHERE state = 'creating' AND touched_at >= created_at + interval '1 second'`).Scan()
		})
	}
	var waiting errgroup.Group
	impatient, hangUp := context.WithCancel(ctx)
	waiting.Go(func() error { _, err := first.CreateSandbox(impatient, ours, api.CreateSandbox{}); return err })
	awaitWaiting()
	hangUp()
	Equal(t, "whether it was given up", waiting.Wait() != nil, true)

	waiting = errgroup.Group{}
	waiting.Go(func() error { _, err := first.CreateSandbox(ctx, ours, api.CreateSandbox{}); return err })
	awaitWaiting()
	resign()
	Check(t, waiting.Wait())

	// Both replicas race to finish one that a third left behind.
	left := Must(first.planCreate(ctx, async, api.CreateSandbox{}, nil))(t)
	left = Must(records.InsertSandbox(ctx, left, store.Attempt{}, nil))(t)
	for _, service := range []*Service{first, second} {
		waiting.Go(func() error { return service.resumeCreate(ctx, left) })
	}
	Check(t, waiting.Wait())

	// What it has yet to record goes as it stops.
	stopFirst()
	for caller, want := range map[*Caller]string{&ours: "4 creates, 2 hits, 1 failures", &theirs: "1 creates, 1 hits, 0 failures", &operator: "5 creates, 3 hits, 1 failures"} {
		Eventually(t, func() error {
			stats := Must(second.PoolStats(ctx, *caller, fleettest.Pool, "", time.Hour))(t)
			if got := countsOf(stats.Total); got != want {
				return fmt.Errorf("the total is %s, not %s", got, want)
			}
			return nil
		})
	}
	grown := observations(t)
	for series := range grown {
		grown[series] -= before[series]
	}
	maps.DeleteFunc(grown, func(series string, count int) bool { return count == 0 || !strings.HasPrefix(series, "yurt_create") })
	const total, seconds, step = "yurt_creates_total ", "yurt_create_seconds ", "yurt_create_step_seconds "
	Equal(t, "the metrics", fmt.Sprint(grown), fmt.Sprint(map[string]int{
		total + "hit base": 3, total + "miss base": 2, total + "no_capacity base": 1, total + "cancelled base": 1,
		total + "no_capacity (none)": 1, total + "pool_not_found (none)": 1, seconds + "hit base": 3, seconds + "miss base": 2,
		step + "plan": 4, step + "record": 4, step + "wait": 1, step + "claim": 4, step + "policy": 1, step + "commit": 4,
	}))

	eventuallyTrue(t, "an operator is told what is claimed", func() bool {
		hosts := Must(second.Pools(ctx, operator))(t)[0].Hosts
		return len(hosts) == 1 && *hosts[0].Claimed == 5
	})
	for _, host := range Must(second.Pools(ctx, ours))(t)[0].Hosts {
		Equal(t, "what a tenant is told is claimed", host.Claimed, nil)
	}
}

func TestChartsAddUpWhatReplicasRecord(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	records, db := startRecords(t)
	replicas, now := []*Service{New(ctx, Config{Store: records}), New(ctx, Config{Store: records})}, time.Now()
	add := func(replica int, host string, age, took time.Duration) {
		replicas[replica].creates.add(store.CreateKind{Project: 1, Pool: "p", Host: host, At: now.Add(-age), Bin: store.BinOf(took)}, store.CreateCount{Creates: 1, Hits: 1})
	}
	flush := func() {
		var flushes errgroup.Group
		for _, replica := range replicas {
			flushes.Go(func() error { return replica.flushCreates(ctx) })
		}
		Check(t, flushes.Wait())
	}
	stats := func(window time.Duration, host string) api.PoolStats {
		search := stepsUpTo(now, window)
		search.Project, search.Pool, search.Host = 1, "p", host
		return chart(search, Must(records.SumCreates(ctx, search))(t))
	}
	near := func(what string, got, want float64) {
		t.Helper()
		Equal(t, fmt.Sprintf("whether %s, %v, is within 4.5%% of %v", what, got, want), math.Abs(got/want-1) <= 0.045, true)
	}

	for i := range 1000 {
		if add(i%2, fmt.Sprint("host-", i/500), 0, time.Duration(i+1)*time.Millisecond); i%100 == 0 {
			flush()
		}
	}
	replicas[0].creates.add(store.CreateKind{Project: 1, Pool: "p", At: now.Add(-10 * time.Minute)}, store.CreateCount{Failures: 1})
	replicas[0].creates.add(store.CreateKind{Project: 1, Pool: "other", At: now}, store.CreateCount{Failures: 1})
	for _, age := range []time.Duration{5 * time.Hour, 50 * time.Hour, 6 * 24 * time.Hour, 9 * 24 * time.Hour} {
		add(1, "host-2", age, time.Second)
	}
	flush()
	// As if the answer to that had been lost.
	replicas[0].creates.batch.Counts = map[store.CreateKind]store.CreateCount{{Project: 1, Pool: "p", At: now}: {Failures: 1}}
	flush()
	Check(t, replicas[0].expireCreates(ctx))
	Equal(t, "the rows past their time", Must(db.Exec(ctx, `
		SELECT FROM create_counts WHERE at < now() - interval '8 days' OR seconds = 5 AND at < now() - interval '2 hours'`))(t).RowsAffected(), 0)

	hour := stats(time.Hour, "")
	Equal(t, "the hour", fmt.Sprint(hour.StepSeconds, len(hour.Points), " ", countsOf(hour.Total)), "60 60 1000 creates, 1000 hits, 1 failures")
	near("the median", hour.Total.P50MS, 500)
	near("the 99th percentile", hour.Points[59].P99MS, 990)
	Equal(t, "a step with only a failure", hour.Points[49], api.PoolPoint{At: now.UTC().Truncate(time.Minute).Add(-10 * time.Minute), Failures: 1})
	Equal(t, "the hosts", fmt.Sprint(len(hour.Hosts), hour.Hosts[1].Name, hour.Hosts[1].Creates), "2host-1500")
	near("the second host's median", hour.Hosts[1].P50MS, 750)
	Equal(t, "one host's total", stats(time.Hour, "host-1").Total, hour.Hosts[1].PoolPoint)
	for window, want := range map[time.Duration]int64{
		time.Minute: 1000, 59 * time.Minute: 1000, 9 * time.Hour: 1001, 24 * time.Hour: 1001, 59 * time.Hour: 1002, maxStatsWindow: 1003,
	} {
		Equal(t, fmt.Sprint("the creates of ", window), stats(window, "").Total.Creates, want)
	}
}

func TestAnyWindowHasAboutSixtyWholeSteps(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for window := 5 * time.Minute; window <= maxStatsWindow; window += 7 * time.Second {
		s := stepsUpTo(now, window)
		covered := s.Until.Sub(s.From)
		if steps := covered / s.Step; steps < 45 || steps > 90 || covered%s.Step != 0 || covered < window || covered >= window+s.Step ||
			s.Step%s.Span != 0 || s.From.Unix()%int64(s.Span.Seconds()) != 0 || !now.Before(s.Until) || s.Until.Sub(now) > s.Step {
			t.Fatalf("%v is divided as %+v", window, s)
		}
	}
}
