package slot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// freezeTimeout is all that a guest can hold up a pause or a capture for.
const freezeTimeout = 5 * time.Second

// rest is whether a claimed VM runs. It is in the slot's record.
type rest struct {
	// Step is that of the last call to pause or resume.
	Step int64 `json:"step,omitempty"`
	// Paused is what that call asked for.
	Paused bool `json:"paused,omitempty"`
	// Stopped is set from before the VM is stopped until after it runs again, so that
	// a driver which dies in between knows to look.
	Stopped bool `json:"stopped,omitempty"`
}

// SetPaused implements hostapi.Slots.
func (m *Manager) SetPaused(ctx context.Context, pause hostapi.Pause) error {
	s, err := m.living(pause.Sandbox)
	if err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if pause.Step < s.rest.Step {
		return api.Problemf(api.CodeStaleGeneration, "sandbox %s has been paused or woken since this call was made", pause.Sandbox.ID)
	}
	if err := s.setRest(rest{Step: pause.Step, Paused: pause.Paused, Stopped: s.rest.Stopped}); err != nil {
		return err
	}
	return s.settle(context.WithoutCancel(ctx))
}

// settle makes the VM do what was last asked. Like the rest, it needs s.changing.
func (s *Slot) settle(ctx context.Context) error {
	switch {
	case s.rest.Paused:
		return s.stop(ctx)
	case s.rest.Stopped:
		return s.resume(ctx, nil)
	default:
		return nil
	}
}

func (s *Slot) setRest(next rest) error {
	before := s.rest
	if next == before {
		return nil
	}
	s.manager.update(func() { s.rest = next })
	err := s.save()
	if err != nil && next.Stopped && !before.Stopped {
		// A VM is stopped only once the record says so. It may always run again.
		s.manager.update(func() { s.rest = before })
		return err
	}
	return nil
}

// stop freezes the workload first, so that it cannot run on an old clock afterwards.
func (s *Slot) stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	if !s.rest.Stopped {
		if err := s.setRest(rest{Step: s.rest.Step, Paused: s.rest.Paused, Stopped: true}); err != nil {
			return err
		}
		freezing, cancel := context.WithTimeout(ctx, freezeTimeout)
		// A guest that does not answer is stopped all the same.
		_ = s.machine().Agent.Freeze(freezing, time.Now().UnixNano())
		cancel()
	}
	return s.machine().Pause(ctx)
}

// resume takes a name if the VM has just been restored from a snapshot.
func (s *Slot) resume(ctx context.Context, restored *agent.Name) error {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	vm := s.machine()
	if err := vm.Resume(ctx); err != nil {
		return err
	}
	if err := vm.Agent.Thaw(ctx, agent.Thaw{UnixNano: time.Now().UnixNano(), Entropy: randomBytes(32), Restored: restored}); err != nil {
		return errors.Join(api.Problemf(api.CodeGuestFault, "the sandbox's VM runs, but its agent did not let its commands go on"), fmt.Errorf("thaw: %w", err))
	}
	return s.setRest(rest{Step: s.rest.Step})
}

// settleAfterRecovery finishes or undoes whatever the last driver died in.
func (s *Slot) settleAfterRecovery() {
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := s.settle(context.Background()); err != nil && s.Exit() == nil {
		s.manager.config.Log.Error("cannot finish pausing or resuming a VM", "slot", s.ID, "error", err)
	}
}
