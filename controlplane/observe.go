package controlplane

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// ObserveCommands is Commands for a caller who only watches, and so wakes nothing.
func (s *Service) ObserveCommands(ctx context.Context, caller Caller, sandbox string) ([]api.Command, error) {
	g, err := s.observedGuest(ctx, caller, sandbox)
	if err != nil {
		return nil, err
	}
	return g.commands(ctx)
}

// ObserveCommand is FollowCommand for a caller who only watches.
func (s *Service) ObserveCommand(ctx context.Context, caller Caller, sandbox, id string, offset uint64, sink Sink) (api.Command, error) {
	g, err := s.observedGuest(ctx, caller, sandbox)
	if err != nil {
		return api.Command{}, err
	}
	return g.follow(ctx, id, offset, sink)
}

func (s *Service) observedGuest(ctx context.Context, caller Caller, id string) (*guest, error) {
	row, err := s.owned(ctx, caller, id)
	if err == nil {
		row, err = leaveAsleep(ctx, row)
	}
	return &guest{service: s, row: row, heardAt: time.Now(), rouse: leaveAsleep}, err
}

// leaveAsleep stands in for rouse.
func leaveAsleep(_ context.Context, row store.Sandbox) (store.Sandbox, error) {
	switch goal := goalOf(row); {
	case row.State == api.StateRunning:
		return row, nil
	case goal == api.StatePaused:
		return row, api.Problemf(api.CodeSandboxPaused, "sandbox %s is paused, and this call does not wake it", row.ID)
	case goal == api.StateSuspended:
		return row, api.Problemf(api.CodeSandboxSuspended, "sandbox %s is suspended, and this call does not wake it", row.ID)
	default:
		return row, notRunning(row)
	}
}
