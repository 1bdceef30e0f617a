package controlplane

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// restoreTimeout allows for a boot under emulation.
const restoreTimeout = 10 * time.Minute

// lasting marks a failure that no other slot would mend.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

// askHost makes the claim, and brings the host the snapshots that it turns out to lack.
func (s *search) askHost(ctx context.Context) (hostapi.Slot, error) {
	row := s.row
	claim := hostapi.Claim{
		Sandbox: row.Ref(), Pool: row.Pool, Shape: row.Shape, Env: row.Env, Step: row.Step,
		Snapshot: row.Source, Boot: row.Plan.Wake != nil && row.Plan.Wake.Boot,
	}
	if claim.Snapshot == "" && len(row.Mounts) == 0 {
		return s.claimWithin(ctx, hostTimeout, claim)
	}
	volumes, err := s.store.VolumesOf(ctx, row.ID)
	if err != nil {
		return hostapi.Slot{}, lasting{err}
	}
	for _, volume := range volumes {
		claim.Volumes = append(claim.Volumes, hostapi.Volume{Path: volume.Path, SizeMB: volume.SizeMB, Snapshot: volume.Snapshot})
	}

	for fetched := false; ; fetched = true {
		slot, err := s.claimWithin(ctx, restoreTimeout, claim)
		switch code := api.CodeOf(err); {
		case code == api.CodeSnapshotNotFound && !fetched:
			err = s.fetchSources(ctx, claim, false)
		case code == api.CodeSnapshotUnusable && !s.refetched:
			// The damage may be to the host's copy alone.
			s.refetched = true
			err = s.fetchSources(ctx, claim, true)
		case code != api.CodeSnapshotNotFound && code != api.CodeSnapshotUnusable && code != api.CodeVolumeUnusable:
			return slot, err
		}
		if api.CodeOf(err) == api.CodeSnapshotUnusable && !claim.Boot && claim.Snapshot != "" {
			err = keptAdvice(err)
		}
		if err != nil {
			return slot, lasting{err}
		}
	}
}

func (s *search) claimWithin(ctx context.Context, limit time.Duration, claim hostapi.Claim) (hostapi.Slot, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return s.fleet.Slots(s.row.Host).Claim(ctx, claim)
}

func (s *search) fetchSources(ctx context.Context, claim hostapi.Claim, replace bool) error {
	transfers := []hostapi.Transfer{{Snapshot: claim.Snapshot, DiskOnly: claim.Boot, Replace: replace}}
	for _, volume := range claim.Volumes {
		transfers = append(transfers, hostapi.Transfer{Snapshot: volume.Snapshot, Replace: replace})
	}
	var fetches errgroup.Group
	for _, transfer := range transfers {
		if transfer.Snapshot != "" {
			fetches.Go(func() error { return s.fetch(ctx, s.row.Host, transfer) })
		}
	}
	return fetches.Wait()
}
