package slot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	// freezeTimeout is all that a guest can hold up a pause for, or a capture that can do without its memory.
	freezeTimeout = 5 * time.Second
	// memoryFreezeTimeout is for a capture that would fail otherwise, so it allows for a busy host.
	memoryFreezeTimeout = 30 * time.Second
)

// rest is whether a claimed VM runs. It is in the slot's record.
type rest struct {
	// Step is that of the last call to pause or resume.
	Step int64 `json:"step,omitempty"`
	// Paused is what that call asked for.
	Paused bool `json:"paused,omitempty"`
	// Stopped is set from before the VM is stopped until after it runs again, so that
	// a driver which dies in between knows to look.
	Stopped bool `json:"stopped,omitempty"`
	// Frozen is set only while the workload is known to be.
	Frozen bool `json:"frozen,omitempty"`
	// Held is set while a restored VM runs, and its commands wait for the first call.
	Held bool `json:"held,omitempty"`
}

// SetPaused implements hostapi.Slots.
func (m *Manager) SetPaused(ctx context.Context, pause hostapi.Pause) error {
	s, err := m.living(pause.Sandbox)
	if err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if ctx.Err() != nil {
		// Calls queue behind a guest that stalls, and this one's caller has gone.
		return context.Cause(ctx)
	}
	if exit := s.Exit(); exit != nil {
		return exit.problem()
	}
	if err := s.askRest(pause); err != nil {
		return err
	}
	return s.settle(context.WithoutCancel(ctx))
}

func (s *Slot) askRest(pause hostapi.Pause) error {
	if pause.Step < s.rest.Step {
		return api.Problemf(api.CodeStaleGeneration, "sandbox %s has been paused or woken since this call was made", pause.Sandbox.ID)
	}
	ask := func(r *rest) { r.Step, r.Paused, r.Held = pause.Step, pause.Paused, false }
	if pause.Paused {
		return s.setRest(ask)
	}
	s.noteRest(ask)
	return nil
}

// settle makes the VM do what was last asked. Like the rest, it needs s.changing.
func (s *Slot) settle(ctx context.Context) error {
	switch {
	case s.rest.Paused:
		return s.stop(ctx)
	case s.rest.Held:
		return s.machine().Resume(ctx)
	case s.rest.Stopped:
		return s.resume(ctx)
	default:
		return nil
	}
}

// setRest changes nothing unless the record can be saved.
func (s *Slot) setRest(change func(*rest)) error {
	before := s.rest
	s.manager.update(func() { change(&s.rest) })
	if s.rest == before {
		return nil
	}
	err := s.save()
	if err != nil {
		s.manager.update(func() { s.rest = before })
	}
	return disk.Explain(err)
}

// noteRest is for letting a VM run, which a full disk must not prevent. A driver that
// finds the record out of date resumes the VM again, or is asked to.
func (s *Slot) noteRest(change func(*rest)) {
	before := s.rest
	if s.manager.update(func() { change(&s.rest) }); s.rest != before {
		s.saveOrLog()
	}
}

// stop freezes the workload first, so that it cannot run on an old clock afterwards.
// A guest that does not answer is stopped all the same.
func (s *Slot) stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	if !s.rest.Frozen {
		if err := s.freeze(ctx, freezeTimeout); err != nil {
			return err
		}
	}
	return s.machine().Pause(ctx)
}

// freeze leaves the VM running, and its workload frozen if the guest agrees.
func (s *Slot) freeze(ctx context.Context, limit time.Duration) error {
	if err := s.setRest(func(r *rest) { r.Stopped = true }); err != nil {
		return err
	}
	// An earlier stop may have been cut short, so the VM can be in either state.
	vm := s.machine()
	if err := vm.Resume(ctx); err != nil || s.rest.Frozen {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if vm.Agent.Freeze(ctx, time.Now().UnixNano()) == nil {
		// Unsaved, it costs only another freeze.
		s.noteRest(func(r *rest) { r.Frozen = true })
	}
	return nil
}

func (s *Slot) resume(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	s.noteRest(func(r *rest) { r.Frozen = false })
	vm := s.machine()
	if err := vm.Resume(ctx); err != nil {
		return err
	}
	if err := vm.Agent.Thaw(ctx, agent.Thaw{UnixNano: time.Now().UnixNano(), Entropy: randomBytes(32)}); err != nil {
		return errors.Join(api.Problemf(api.CodeGuestFault, "the sandbox's VM runs, but its agent did not let its commands go on"), fmt.Errorf("thaw: %w", err))
	}
	s.noteRest(func(r *rest) { r.Stopped = false })
	return nil
}

// keepSettling is for a VM that nobody will ask about again: one that a dead driver
// or a failed capture has left half stopped.
func (s *Slot) keepSettling() {
	for pause := time.Second; s.Exit() == nil; pause = min(2*pause, time.Minute) {
		s.changing.Lock()
		var err error
		if s.Exit() == nil {
			err = s.settle(context.Background())
		}
		s.changing.Unlock()
		if err == nil {
			return
		}
		s.manager.config.Log.Warn("cannot finish pausing or resuming a VM; retrying", "slot", s.ID, "error", err)
		beacon.Wait(context.Background(), s.done, pause)
	}
}
