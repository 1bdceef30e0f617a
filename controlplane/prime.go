package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// rebuildHoldOff is how long a pool waits after a base for it has failed to build.
const rebuildHoldOff = 5 * time.Minute

// primePools has the slots of each project's pools hold the version that their tag names. That
// only saves time: a claim names its snapshot, and restores it if the slot has another.
func (s *Service) primePools(ctx context.Context) error {
	for _, p := range s.pools.Pools() {
		if _, own := p.Shape.Own(); !own || p.Invalid != nil || max(p.Warm, p.WarmMax) == 0 {
			continue
		}
		// Pools says why one has no base. If its template has been deleted, its slots are emptied.
		base, err := s.poolBase(ctx, p)
		if err != nil && api.CodeOf(err) != api.CodeTemplateNotFound {
			continue
		}
		for _, share := range s.fleet.Capacity(p.Name) {
			if host, _ := s.fleet.Host(share.Host); base.ID != "" && host.Class != hostapi.ClassDigest(base.Class) {
				continue
			}
			s.inBackground(struct{ pool, host string }{p.Name, share.Host}, func() {
				if err := s.prime(share.Host, hostapi.Prime{Pool: p.Name, Shape: p.Shape, Snapshot: base.ID}); err != nil {
					s.log.Warn("cannot prime a pool's slots; retrying", "pool", p.Name, "host", share.Host, "error", err)
					time.Sleep(repairPause)
				}
			})
		}
	}
	return nil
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
