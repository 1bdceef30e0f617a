package controlplane

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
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
	var duties sync.WaitGroup
	defer duties.Wait()
	for _, source := range []*beacon.Beacon{&s.fleet.Changed, &s.pools.Changed} {
		duties.Go(func() {
			for changed := source.Next(); beacon.Wait(ctx, changed, time.Hour); nudged.Flash() {
				changed = source.Next()
			}
		})
	}
	duties.Go(func() { s.repeat(ctx, "refill pools", time.Second, nudged, refiller.Refill) })
	duties.Go(func() { s.repeat(ctx, "collect slots' jobs", 500*time.Millisecond, nil, refiller.Collect) })
	duties.Go(func() { s.repeat(ctx, "resume transitions", time.Second, nil, s.resumeInterrupted) })
	duties.Go(func() { s.repeat(ctx, "expire sandboxes", time.Second, nil, s.expireSandboxes) })
	duties.Go(func() { s.repeat(ctx, "compare hosts", 2*time.Second, nil, s.compareHosts) })
	duties.Go(func() {
		s.repeat(ctx, "compare gateways", time.Second, nil, s.eachGateway("compare a gateway", s.compareGateway))
	})
	duties.Go(func() {
		s.repeat(ctx, "collect audit events", 500*time.Millisecond, nil, s.eachGateway("collect a gateway's audit events", s.collectAudit))
	})
	duties.Go(func() { s.repeat(ctx, "expire audit events", time.Minute, nil, s.expireAudit) })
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
	type transition struct {
		id    string
		state api.State
		step  int64
	}
	s.inBackground(transition{row.ID, row.State, row.Step}, func() {
		var err error
		switch row.State {
		case api.StateCreating:
			_, err = s.resumeCreate(s.life, row)
		case api.StateDeleting:
			err = s.finishDelete(s.life, row)
		default:
			_, err = s.finishStep(s.life, row)
		}
		if err != nil {
			s.log.Warn("a transition did not complete", "sandbox", row.ID, "state", row.State, "error", err)
		}
	})
}

func (s *Service) compareHosts(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(hostsAtOnce)
	for _, host := range s.fleet.Hosts() {
		if host.Healthy {
			group.Go(func() error { return s.compareHost(ctx, host.Name) })
		}
	}
	return group.Wait()
}

// compareHost fails the sandboxes that the host has lost, and releases those that
// it should not have. The record is read first, so that whatever it calls running
// was on the host before the host was asked.
func (s *Service) compareHost(ctx context.Context, host string) error {
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	placements, err := s.store.Placements(ctx, host)
	if err != nil {
		return err
	}
	inventory, err := s.fleet.Slots(host).Inventory(ctx, 0)
	if err != nil {
		return fmt.Errorf("host %s: %w", host, err)
	}
	held := map[string]hostapi.Slot{}
	for _, slot := range inventory.Slots {
		if slot.Sandbox.ID != "" {
			held[slot.Sandbox.ID] = slot
		}
	}
	var errs []error
	for _, placement := range placements {
		slot, present := held[placement.ID]
		delete(held, placement.ID)
		switch {
		case placement.State == api.StateFailed && slot.State == hostapi.SlotClaimed:
			// The create was given up without hearing that its claim had landed.
			errs = append(errs, s.fleet.Slots(host).Release(ctx, placement.Sandbox))
		case !placement.State.HasVM():
		case !present:
			errs = append(errs, s.markLost(ctx, placement, "its host no longer has it"))
		case slot.State == hostapi.SlotEnded:
			errs = append(errs, s.markLost(ctx, placement, slot.Reason))
		}
	}
	for _, slot := range held {
		errs = append(errs, s.releaseIfStray(ctx, host, slot.Sandbox))
	}
	return errors.Join(errs...)
}

func (s *Service) markLost(ctx context.Context, sandbox store.Placement, reason string) error {
	err := s.store.MarkFailed(ctx, sandbox, reason)
	if errors.Is(err, store.ErrConflict) {
		return nil
	} else if err == nil {
		s.log.Warn("a sandbox has failed", "sandbox", sandbox.ID, "reason", reason)
	}
	return err
}

// releaseIfStray reads the row afresh, since a create may have begun meanwhile.
func (s *Service) releaseIfStray(ctx context.Context, host string, sandbox hostapi.Sandbox) error {
	row, err := s.store.Sandbox(ctx, sandbox.ID)
	if !errors.Is(err, store.ErrNotFound) && (err != nil || row.State == api.StateCreating || row.State != api.StateDeleted && row.Host == host) {
		return err
	}
	return s.fleet.Slots(host).Release(ctx, sandbox)
}
