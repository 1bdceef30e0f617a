package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// UpdateSandbox changes the settings that are given. It does not wake the sandbox.
func (s *Service) UpdateSandbox(ctx context.Context, caller Caller, id string, update api.UpdateSandbox) (api.Sandbox, error) {
	row, err := s.owned(ctx, caller, id)
	if err == nil {
		err = checkMetadata(update.Metadata)
	}
	if interval := update.SnapshotIntervalSeconds; err == nil && interval != nil && *interval != 0 {
		err = refuseVolumes(row, "snapshotted")
	}
	if err != nil {
		return api.Sandbox{}, err
	}
	given := func(n *int) *time.Duration {
		if n == nil {
			return nil
		}
		return new(wholeSeconds(*n))
	}
	settings := store.Settings{
		TTL: given(update.TTLSeconds), IdleTimeout: given(update.IdleTimeoutSeconds), SnapshotInterval: given(update.SnapshotIntervalSeconds),
		ExtendOnly: update.ExtendOnly, OnExpiry: update.OnExpiry, AutoWake: update.AutoWake, Metadata: update.Metadata,
	}
	if row, err = s.store.Update(ctx, row.ID, settings); errors.Is(err, store.ErrConflict) {
		if row, err = s.store.Sandbox(ctx, id); err == nil {
			err = notRunning(row)
		}
	}
	return describe(row), err
}
