package controlplane

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	// interruptedAfter is several of the beats by which a live create shows itself.
	interruptedAfter = 4 * time.Second
	passTimeout      = time.Minute
	hostsAtOnce      = 16
)

// Run follows the cluster and, whenever this replica leads, does the work that no
// request does. It returns when the service's context ends.
func (s *Service) Run() {
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { s.fleet.Watch(s.life) })
	background.Go(func() { s.pools.Watch(s.life) })
	if s.nodes != nil {
		background.Go(func() { s.nodes.Watch(s.life, s.fleet.SetDraining) })
	}
	background.Go(func() { s.repeat(s.life, "renew hosts' leases", time.Second, nil, s.newLandlord().pass) })
	background.Go(func() { s.repeat(s.life, "end revoked keys' requests", revocationInterval, nil, s.endRevokedRequests) })
	background.Go(func() { s.repeat(s.life, "read events for their listeners", feedInterval, nil, s.fillFeeds) })
	background.Go(s.recordCreates)
	var nudged beacon.Beacon
	for {
		err := s.store.Lead(s.life, nudged.Flash, func(term context.Context) { s.lead(term, &nudged) })
		if s.life.Err() == nil {
			s.log.Warn("not leading", "error", err)
		}
		if !beacon.Sleep(s.life, time.Second) {
			return
		}
	}
}

func (s *Service) lead(ctx context.Context, nudged *beacon.Beacon) {
	s.log.Info("this replica leads")
	refiller := pool.NewRefiller(s.pools, s.store)
	p := s.newPatrol(ctx)
	var duties sync.WaitGroup
	defer duties.Wait()
	for _, source := range []*beacon.Beacon{&s.fleet.Changed, &s.pools.Changed, &refiller.Due} {
		duties.Go(func() {
			for changed := source.Next(); beacon.Wait(ctx, changed, time.Hour); nudged.Flash() {
				changed = source.Next()
			}
		})
	}
	duties.Go(func() { s.repeat(ctx, "refill pools", time.Second, nudged, refiller.Refill) })
	duties.Go(func() { s.repeat(ctx, "prime pools", 2*time.Second, nudged, p.primePools) })
	duties.Go(func() { s.repeat(ctx, "resume builds", 2*time.Second, nil, s.resumeBuilds) })
	duties.Go(func() { s.repeat(ctx, "expire builds", time.Minute, nil, s.expireBuilds) })
	duties.Go(func() { s.repeat(ctx, "collect slots' jobs", 500*time.Millisecond, nil, refiller.Collect) })
	duties.Go(func() { s.repeat(ctx, "resume transitions", time.Second, nil, s.resumeInterrupted) })
	duties.Go(func() { s.repeat(ctx, "expire sandboxes", time.Second, nil, s.expireSandboxes) })
	if s.nodes != nil {
		duties.Go(func() { s.repeat(ctx, "empty hosts", 500*time.Millisecond, nil, s.newEvacuator().pass) })
	}
	duties.Go(func() { s.repeat(ctx, "forget hosts", time.Minute, nil, s.forgetDeparted) })
	duties.Go(func() { s.fleet.EachHost(ctx, p.watchHost) })
	duties.Go(func() { s.repeat(ctx, "compare hosts", 2*time.Second, nil, p.pass(p.readChanges, p.slots, p.caches)) })
	duties.Go(func() { s.repeat(ctx, "compare gateways", time.Second, nil, p.pass(p.readChanges, p.gateways)) })
	duties.Go(func() { s.repeat(ctx, "collect audit events", 500*time.Millisecond, nil, p.pass(nil, p.audit)) })
	duties.Go(func() { s.repeat(ctx, "suspend idle sandboxes", time.Second, nil, p.pass(p.findIdle, p.idle)) })
	duties.Go(func() { s.repeat(ctx, "fold tallies", time.Second, nil, s.store.FoldTallies) })
	duties.Go(func() { s.repeat(ctx, "publish events", time.Second, nil, s.store.PublishEvents) })
	duties.Go(func() { s.repeat(ctx, "expire events", time.Minute, nil, s.expireEvents) })
	duties.Go(func() { s.repeat(ctx, "expire pools' statistics", 10*time.Minute, nil, s.expireCreates) })
	duties.Go(func() { s.repeat(ctx, "take snapshots", time.Second, nil, s.takeSnapshots) })
	duties.Go(func() { s.repeat(ctx, "sweep the stores", 2*time.Second, nil, (&sweeper{Service: s}).sweep) })
	duties.Go(func() { s.repeat(ctx, "expire audit events", time.Minute, nil, s.expireAudit) })
	duties.Go(func() { s.repeat(ctx, "forget ended tokens", 10*time.Minute, nil, s.store.ForgetEnded) })
	duties.Go(func() { s.repeat(ctx, "sweep Vault", 10*time.Second, nil, s.sweepVault) })
	duties.Go(func() { s.repeat(ctx, "expire idempotency keys", 10*time.Minute, nil, s.store.ExpireIdempotencyKeys) })
}

// repeat runs pass at each interval, or sooner when wake flashes. An outage is
// logged when it starts, not at every pass.
func (s *Service) repeat(ctx context.Context, name string, interval time.Duration, wake *beacon.Beacon, pass func(context.Context) error) {
	failing := false
	for {
		var woken <-chan struct{}
		if wake != nil {
			woken = wake.Next()
		}
		bounded, cancel := context.WithTimeout(ctx, passTimeout)
		err := pass(bounded)
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			s.log.Warn("cannot "+name+"; retrying", "error", err)
		}
		if failing = err != nil; !beacon.Wait(ctx, woken, interval) {
			return
		}
	}
}

func (s *Service) resumeInterrupted(ctx context.Context) error {
	if !s.fleet.Loaded() {
		return nil
	}
	rows, err := s.store.AdoptInterrupted(ctx, interruptedAfter)
	for _, row := range rows {
		s.finishLater(row)
	}
	return err
}

// finishLater completes a transition through the code that a request uses.
func (s *Service) finishLater(row store.Sandbox) {
	s.inBackground(transitionOf(row), func() { s.resume(row) })
}

// transitionOf is the same for all attempts at one transition.
func transitionOf(row store.Sandbox) any {
	type transition struct {
		id    string
		state api.State
		step  int64
	}
	key := transition{row.ID, row.State, row.Step}
	if row.State == api.StateCreating {
		key.id = cmp.Or(row.Brood, row.ID)
	}
	return key
}

func (s *Service) resume(row store.Sandbox) {
	var err error
	switch {
	case row.State == api.StateCreating && row.Brood != "":
		err = s.resumeFork(s.life, row)
	case row.State == api.StateCreating:
		err = s.resumeCreate(s.life, row)
	case row.State == api.StateDeleting:
		err = s.finishDelete(s.life, row)
	default:
		_, err = s.finish(row)
	}
	s.logUnfinished(row, err)
}

func (s *Service) logUnfinished(row store.Sandbox, err error) {
	if err != nil {
		s.log.Warn("a transition did not complete", "sandbox", row.ID, "state", row.State, "error", err)
	}
}
