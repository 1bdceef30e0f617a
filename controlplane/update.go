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
	if err != nil {
		return api.Sandbox{}, err
	}
	var ttl *time.Duration
	if update.TTLSeconds != nil {
		ttl = new(time.Duration(*update.TTLSeconds) * time.Second)
	}
	if row, err = s.store.Update(ctx, row.ID, ttl, update.AutoWake, update.Metadata); errors.Is(err, store.ErrConflict) {
		if row, err = s.store.Sandbox(ctx, id); err == nil {
			err = notRunning(row)
		}
	}
	return describe(row), err
}

func (s *Service) expireSandboxes(ctx context.Context) error {
	rows, err := s.store.Expire(ctx, s.failedRetention)
	for _, row := range rows {
		s.finishLater(row)
	}
	return err
}
