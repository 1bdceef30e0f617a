package controlplane

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// PauseSandbox stops a sandbox's VM where it is. It keeps its memory and its slot.
func (s *Service) PauseSandbox(ctx context.Context, caller Caller, id string) (api.Sandbox, error) {
	return s.ask(ctx, caller, id, nil, intent{goal: api.StatePaused, joins: true, begin: func(ctx context.Context, row store.Sandbox, subject string) (store.Sandbox, error) {
		switch {
		case row.State == api.StateSuspended:
			return row, api.Problemf(api.CodeSandboxSuspended, "sandbox %s is suspended, and has no VM to pause", id)
		case !row.State.HasVM():
			return row, notRunning(row)
		}
		return s.store.BeginStep(ctx, row, api.StatePausing, "a caller paused it", store.Plan{Subject: subject}, "")
	}})
}

// finishStep has the host stop or resume the VM.
func (s *Service) finishStep(ctx context.Context, row store.Sandbox) (store.Sandbox, error) {
	after := goalOf(row)
	networked := after == api.StateRunning && row.Network != nil
	if networked {
		// A new VM has no network yet, and its commands should not find that out.
		if d, err := s.deliver(ctx, row.ID, time.Now(), 0); err == nil {
			s.grant(ctx, d)
		}
	}
	err := s.persist(ctx, row.Host, hostTimeout, "the call is recorded for sandbox "+row.ID+", and will be finished", func(ctx context.Context) error {
		return s.fleet.Slots(row.Host).SetPaused(ctx, hostapi.Pause{Sandbox: row.Ref(), Step: row.Step, Paused: after == api.StatePaused})
	})
	switch api.CodeOf(err) {
	case api.CodeSandboxParked:
		return s.beginUnpark(ctx, row, err.Error())
	case api.CodeSandboxNotRunning:
		_ = s.markLost(ctx, store.Placement{Sandbox: row.Ref(), State: row.State}, err.Error())
		return row, store.ErrConflict
	case api.CodeStaleGeneration:
		return row, store.ErrConflict
	}
	if err != nil {
		return row, err
	}
	if networked {
		// A stopped guest cannot take a root or placeholders, so it may be behind.
		_, _ = s.deliver(ctx, row.ID, time.Now(), updateGuestWait)
	}
	return s.store.FinishStep(ctx, row, after)
}
