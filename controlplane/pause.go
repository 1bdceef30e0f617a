package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// stepEnds gives the state that a pause and a wake each lead to.
var stepEnds = map[api.State]api.State{api.StatePausing: api.StatePaused, api.StateWaking: api.StateRunning}

// PauseSandbox stops a sandbox's VM where it is. It keeps its memory and its slot.
func (s *Service) PauseSandbox(ctx context.Context, caller Caller, id string) (api.Sandbox, error) {
	return s.askStep(ctx, caller, id, api.StatePausing, "a caller paused it")
}

// WakeSandbox lets a paused sandbox run on.
func (s *Service) WakeSandbox(ctx context.Context, caller Caller, id string) (api.Sandbox, error) {
	return s.askStep(ctx, caller, id, api.StateWaking, "a caller woke it")
}

func (s *Service) askStep(ctx context.Context, caller Caller, id string, between api.State, reason string) (api.Sandbox, error) {
	row, err := s.owned(ctx, caller, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	// A late repeat of a pause must not undo the wake that followed it.
	once, err := s.once(ctx, caller.attempt(between, id))
	switch {
	case err != nil:
	case !once.Done:
		row, err = s.step(ctx, id, between, reason, once.attempt, caller.Async)
	case row.State == between && !caller.Async:
		row, err = s.finishStep(s.life, row)
	}
	return describe(row), err
}

func (s *Service) step(ctx context.Context, id string, between api.State, reason string, attempt store.Attempt, async bool) (store.Sandbox, error) {
	row, err := s.store.BeginStep(ctx, id, between, stepEnds[between], reason, attempt)
	switch {
	case errors.Is(err, store.ErrConflict):
		return s.outcome(ctx, id, stepEnds[between])
	case err != nil:
		return row, err
	case async:
		s.finishLater(row)
		return row, nil
	default:
		return s.finishStep(s.life, row)
	}
}

// finishStep may run for one step in several places at once.
func (s *Service) finishStep(ctx context.Context, row store.Sandbox) (store.Sandbox, error) {
	after := stepEnds[row.State]
	for deadline := time.Now().Add(releasePatience); ; {
		call, cancel := context.WithTimeout(ctx, hostTimeout)
		err := s.fleet.Slots(row.Host).SetPaused(call, hostapi.Pause{Sandbox: row.Ref(), Step: row.Step, Paused: after == api.StatePaused})
		cancel()
		switch code := api.CodeOf(err); {
		case err == nil:
			if after == api.StateRunning && row.Network != nil {
				// A paused guest cannot take a root or placeholders, so it may be behind.
				_, _ = s.deliver(ctx, row.ID, time.Now(), updateGuestWait)
			}
			if finished, err := s.store.FinishStep(ctx, row, after); !errors.Is(err, store.ErrConflict) {
				return finished, err
			}
			return s.outcome(ctx, row.ID, after)
		case code == api.CodeSandboxNotRunning:
			_ = s.markLost(ctx, store.Placement{Sandbox: row.Ref(), State: row.State}, err.Error())
			fallthrough
		case code == api.CodeStaleGeneration:
			return s.outcome(ctx, row.ID, after)
		case code == api.CodeGuestFault || code == api.CodeDiskFull:
			return row, err
		case time.Now().After(deadline) || !beacon.Sleep(ctx, 100*time.Millisecond):
			s.log.Warn("a host did not pause or wake a sandbox", "host", row.Host, "sandbox", row.ID, "error", err)
			return row, hostFailure(row.Host, err, "the call is recorded, and will be finished")
		}
	}
}

// outcome is for a call that did not itself put the sandbox in the state that it wanted.
func (s *Service) outcome(ctx context.Context, id string, wanted api.State) (store.Sandbox, error) {
	row, err := s.store.Sandbox(ctx, id)
	switch {
	case err != nil || row.State == wanted:
		return row, err
	case row.State.HasVM():
		return row, api.Problemf(api.CodeOvertaken, "a later call overtook this one, and sandbox %s is %s", id, row.State)
	default:
		return row, notRunning(row)
	}
}

// rouse makes a sandbox run for a call that needs its guest.
func (s *Service) rouse(ctx context.Context, row store.Sandbox) (store.Sandbox, error) {
	switch {
	case row.State == api.StateRunning:
		return row, nil
	case !row.State.HasVM():
		return row, notRunning(row)
	case row.State == api.StateWaking:
		return s.finishStep(s.life, row)
	case !row.AutoWake:
		return row, api.Problemf(api.CodeSandboxPaused, "sandbox %s is paused, and its auto_wake is off; wake it first", row.ID)
	default:
		return s.step(ctx, row.ID, api.StateWaking, "a call needed it", store.Attempt{}, false)
	}
}
