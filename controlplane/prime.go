package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// rebuildHoldOff is how long a pool waits after a base for it has failed to build.
const rebuildHoldOff = 5 * time.Minute

type poolOnHost struct{ pool, host string }

// priming is an order, and how its host stood when it was given.
type priming struct {
	hostapi.Prime
	share     fleet.Capacity
	inventory uint64
}

// primePools has the slots of each project's pools hold the version that their tag names. That
// only saves time: a claim names its snapshot, and restores it if the slot has another.
func (p *patrol) primePools(ctx context.Context) error {
	for _, pool := range p.pools.Pools() {
		if _, own := pool.Shape.Own(); !own || pool.Invalid != nil || max(pool.Warm, pool.WarmMax) == 0 {
			continue
		}
		// Pools says why one has no base. If its template has been deleted, its slots are emptied.
		base, err := p.poolBase(ctx, pool)
		if err != nil && api.CodeOf(err) != api.CodeTemplateNotFound {
			continue
		}
		class := hostapi.ClassDigest(base.Class)
		for _, share := range p.fleet.Capacity(pool.Name) {
			if host, _ := p.fleet.Host(share.Host); base.ID == "" || host.Class == class {
				p.primeIfChanged(hostapi.Prime{Pool: pool.Name, Shape: pool.Shape, Snapshot: base.ID}, share)
			}
		}
	}
	return nil
}

func (p *patrol) primeIfChanged(prime hostapi.Prime, share fleet.Capacity) {
	where, now := poolOnHost{prime.Pool, share.Host}, priming{Prime: prime, share: share}
	if mark, watched := p.inventories.Load(share.Host); watched {
		now.inventory = mark.(uint64)
	}
	if last, _ := p.primed.Load(where); last == now && now.inventory != 0 {
		return
	}
	p.inBackground(where, func() {
		if err := p.prime(share.Host, prime); err != nil {
			p.primed.Delete(where)
			p.log.Warn("cannot prime a pool's slots; retrying", "pool", prime.Pool, "host", share.Host, "error", err)
			time.Sleep(repairPause)
			return
		}
		p.primed.Store(where, now)
	})
}

func (s *Service) poolBase(ctx context.Context, p pool.Pool) (base store.Snapshot, _ error) {
	template, _ := p.Shape.Own()
	tenant, err := s.store.NamedProject(ctx, template.Project)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Problemf(api.CodePoolInvalid, "there is no project %q", template.Project)
	}
	if err != nil {
		return base, err
	}
	version, err := s.version(ctx, tenant.Project, template)
	if err != nil {
		return base, err
	}
	base, building, err := s.findBase(ctx, Caller{Identity: store.Identity{Tenant: tenant, KeyID: "pool " + p.Name}}, version, p.Shape.Resources, rebuildHoldOff)
	switch {
	case err != nil || base.ID != "":
		return base, err
	case building.State == api.BuildBuilding || building.State == api.BuildReady:
		return base, api.Problemf(api.CodeTemplateBuilding, "build %s is readying its template at this size", building.ID)
	default:
		return base, buildFailure(building)
	}
}

func (s *Service) prime(host string, prime hostapi.Prime) error {
	for fetched := false; ; {
		ctx, cancel := context.WithTimeout(s.life, restoreTimeout)
		more, err := s.fleet.Slots(host).Prime(ctx, prime)
		cancel()
		if api.CodeOf(err) == api.CodeSnapshotNotFound && !fetched {
			fetched, more, err = true, true, s.fetch(s.life, host, hostapi.Transfer{Snapshot: prime.Snapshot})
		}
		if err != nil || !more {
			return err
		}
	}
}
