package controlplane

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/metrics"
)

// All but the first describe the whole fleet. Only the leader reports those, so that a sum counts them once.
var (
	leaderGauge      = metrics.NewGauge("yurt_leader", "1 on the replica that leads.")
	sandboxesGauge   = metrics.NewGauge("yurt_sandboxes", "Sandboxes in each state.", "state")
	buildsGauge      = metrics.NewGauge("yurt_builds_running", "Builds of templates that are under way.")
	hostsGauge       = metrics.NewGauge("yurt_hosts", "Hosts in each state.", "state")
	poolSlotsGauge   = metrics.NewGauge("yurt_pool_slots", "A pool's unclaimed slots on the hosts that take sandboxes.", "pool", "state")
	poolTargetGauge  = metrics.NewGauge("yurt_pool_target_slots", "How many warm slots a pool keeps at the least.", "pool")
	poolProblemGauge = metrics.NewGauge("yurt_pool_problem", "1 if a pool is invalid, has no room, or its slots fail to start.", "pool")
)

const (
	// censusRest, for each sandbox, keeps counting them to the same small share of the database in any fleet.
	censusRest                     = 5 * time.Millisecond
	leastCensusRest, maxCensusRest = time.Second, time.Minute
)

// ReportTo has each scrape describe this replica, and the fleet if it leads.
func (s *Service) ReportTo(service metrics.Service) {
	s.store.ReportTo(service)
	service.Dependency("postgresql", time.Second, s.store.Ping)
	if s.nodes != nil {
		service.Dependency("consul", 0, watched(s.fleet.InTouch))
		service.Dependency("nomad", 0, watched(s.nodes.InTouch))
	}
	taker := &censusTaker{store: s.store}
	service.OnScrape(func(report metrics.Report) {
		leading := store.Leading()
		if report(leaderGauge, metrics.Flag(leading)); !leading {
			return
		}
		counted := taker.take()
		counted.report(report)
		if s.fleet.Loaded() {
			s.reportHosts(report)
			s.reportPools(report, counted.problems)
		}
	})
}

// watched is the probe of a dependency that is being watched anyway.
func watched(inTouch func() bool) func(context.Context) error {
	return func(context.Context) error {
		if !inTouch() {
			return errors.New("its watch is failing")
		}
		return nil
	}
}

func (s *Service) reportHosts(report metrics.Report) {
	counts := map[api.HostState]int{api.HostReady: 0, api.HostDraining: 0, api.HostUnwell: 0, api.HostLost: 0}
	for host := range s.fleet.Roster().All() {
		counts[stateOfHost(host)]++
	}
	for state, count := range counts {
		report(hostsGauge, float64(count), string(state))
	}
}

func (s *Service) reportPools(report metrics.Report, problems map[string]store.PoolProblem) {
	// An invalid job may have another's name.
	seen := map[string]bool{}
	for _, p := range s.pools.Pools() {
		if seen[p.Name] {
			continue
		}
		seen[p.Name] = true
		total := s.fleet.Total(p.Name)
		report(poolSlotsGauge, float64(total.Warm), p.Name, "warm")
		report(poolSlotsGauge, float64(total.Starting), p.Name, "starting")
		report(poolTargetGauge, float64(p.Warm), p.Name)
		report(poolProblemGauge, metrics.Flag(p.Invalid != nil || problems[p.Name].Pool != ""), p.Name)
	}
}

// census is what the gauges need from the record. It is zero if that did not answer.
type census struct {
	store.Census
	problems map[string]store.PoolProblem
}

func (c census) report(report metrics.Report) {
	if c.Sandboxes == nil {
		return
	}
	for _, state := range []api.State{
		api.StateCreating, api.StateRunning, api.StatePausing, api.StatePaused, api.StateWaking,
		api.StateSuspending, api.StateSuspended, api.StateRestoring, api.StateFailed, api.StateDeleting,
	} {
		report(sandboxesGauge, float64(c.Sandboxes[state]), string(state))
	}
	report(buildsGauge, float64(c.Builds))
}

// censusTaker shares one census between scrapes.
type censusTaker struct {
	store *store.Store

	mu   sync.Mutex
	last census
	due  time.Time
}

func (t *censusTaker) take() census {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.due) {
		return t.last
	}
	ctx, cancel := context.WithTimeout(context.Background(), metrics.ProbeTimeout)
	defer cancel()
	counts, countErr := t.store.Census(ctx)
	problems, problemsErr := t.store.PoolProblems(ctx)
	t.last = census{counts, problems}
	if countErr != nil || problemsErr != nil {
		t.last = census{}
	}
	var rest time.Duration
	for _, count := range t.last.Sandboxes {
		rest += time.Duration(count) * censusRest
	}
	t.due = time.Now().Add(min(max(rest, leastCensusRest), maxCensusRest))
	return t.last
}
