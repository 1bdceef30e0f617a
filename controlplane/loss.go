package controlplane

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const leasePollInterval = 500 * time.Millisecond

var errHostGone error = api.Problemf(api.CodeSandboxNotRunning, "its host is lost")

// outwaitLease reports whether a sandbox's host is gone: lost, and with no lease by which a
// VM there could still reach anything. While it is only lost, this waits for that or for its return.
func (s *Service) outwaitLease(ctx context.Context, row store.Sandbox) (gone bool, _ error) {
	for {
		lost, left, err := s.store.LeaseLeft(ctx, row.Host)
		if !lost || left == 0 {
			return lost, err
		}
		if !beacon.Sleep(ctx, min(left, leasePollInterval)) {
			return false, context.Cause(ctx)
		}
	}
}

// checkRescue refuses at once to wake a sandbox of a lost host, if the wait would be for nothing.
func (s *Service) checkRescue(ctx context.Context, row store.Sandbox, wake store.Wake, source string) error {
	switch lost, left, err := s.store.LeaseLeft(ctx, row.Host); {
	case !lost:
		return err
	case row.Snapshot == "" && source == "":
		return api.Problemf(api.CodeSnapshotNotFound, "sandbox %s has no snapshot, so it can wake only if host %s returns", row.ID, row.Host)
	case wake.WaitSeconds != nil && seconds(*wake.WaitSeconds) < left:
		return api.Problemf(api.CodeUnavailable, "sandbox %s may still be running on host %s, whose lease ends in %.0f s; try again then, or raise wait_seconds",
			row.ID, row.Host, left.Seconds()+1)
	}
	return nil
}

// abandon gives up a deleted sandbox's copy on a lost host, and reports false if that has returned
// instead. It waits out the lease if the copy could reach anything. No timer gives up a volume's changes.
func (s *Service) abandon(ctx context.Context, row store.Sandbox) (bool, error) {
	volumes, err := s.store.VolumesOf(ctx, row.ID)
	switch {
	case err != nil || row.Network == nil && len(volumes) == 0:
		return err == nil, err
	case len(volumes) > 0 && row.Reason != askedDeletion:
		return false, api.Problemf(api.CodeUnavailable, "the latest of volume %q is on host %s, which is lost; wait for that to return, or delete sandbox %s to go back to what was last stored",
			volumes[0].Name, row.Host, row.ID)
	}
	gone, err := s.outwaitLease(ctx, row)
	if gone && len(volumes) > 0 {
		err = s.store.NoteEvent(ctx, row.ID, "its volumes are as they were last stored: "+errHostGone.Error())
	}
	return gone, err
}

func (s *Service) forgetDeparted(ctx context.Context) error {
	if departed := s.fleet.Roster().Departed; len(departed) > 0 {
		return s.store.ForgetHosts(ctx, departed)
	}
	return nil
}
