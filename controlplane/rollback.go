package controlplane

import (
	"cmp"
	"context"
	"errors"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// RollBackSandbox puts a sandbox back as it was in one of its snapshots. If that
// cannot be done once its VM has gone, it is left suspended as it was before the call.
func (s *Service) RollBackSandbox(ctx context.Context, caller Caller, id string, rollback api.Rollback) (api.Sandbox, error) {
	if err := checkText("snapshot", rollback.Snapshot); err != nil {
		return api.Sandbox{}, err
	}
	return s.ask(ctx, caller, id, rollback, intent{goal: api.StateRunning, begin: func(ctx context.Context, row store.Sandbox, subject string) (store.Sandbox, error) {
		if err := refuseVolumes(row, "rolled back"); err != nil {
			return row, err
		}
		snapshot, err := s.store.SnapshotOfSandbox(ctx, id, rollback.Snapshot)
		if errors.Is(err, store.ErrNotFound) {
			return row, api.Problemf(api.CodeSnapshotNotFound, "sandbox %s has no snapshot %q; `yurt snapshot ls %[1]s` lists them", id, rollback.Snapshot)
		}
		if err = cmp.Or(err, requireReady(snapshot)); err != nil {
			return row, err
		}
		if _, err := s.hostsFor(ctx, &snapshot, rollback.DiskOnly, nil); err != nil {
			return row, err
		}
		wake := &store.Wake{Boot: rollback.DiskOnly, Rewind: true, WaitSeconds: rollback.WaitSeconds}
		return s.beginNewVM(ctx, row, "a caller rolled it back", store.Plan{Wake: wake, Subject: subject}, snapshot.ID)
	}})
}

// RebootSandbox ends a sandbox's processes and boots it from its disk, perhaps in another size.
func (s *Service) RebootSandbox(ctx context.Context, caller Caller, id string, reboot api.Reboot) (api.Sandbox, error) {
	request := struct{ Reboot api.Reboot }{reboot}
	return s.ask(ctx, caller, id, request, intent{goal: api.StateRunning, begin: func(ctx context.Context, row store.Sandbox, subject string) (store.Sandbox, error) {
		shape, err := resized(store.Snapshot{Shape: row.Shape}, reboot.Resources)
		if err = cmp.Or(err, caller.checkSize(reboot.Resources), s.awaitCluster(ctx, clusterPatience), s.checkHostable(shape)); err != nil {
			return row, err
		}
		wake := &store.Wake{Boot: true, Resources: shape.Resources, WaitSeconds: reboot.WaitSeconds}
		return s.beginNewVM(ctx, row, "a caller rebooted it", store.Plan{Wake: wake, Subject: subject}, "")
	}})
}
