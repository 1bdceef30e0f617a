package slot

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
)

const identifyTimeout = 20 * time.Second

// Claim implements hostapi.Slots.
func (m *Manager) Claim(ctx context.Context, claim hostapi.Claim) (hostapi.Slot, error) {
	if claim.Sandbox.ID == "" || claim.Pool == "" {
		return hostapi.Slot{}, api.Problemf(api.CodeInvalidRequest, "a claim needs a sandbox and a pool")
	}
	// A caller that hangs up must not cost the slot, which a retry will ask for.
	ctx = context.WithoutCancel(ctx)
	refusal := m.requireSpace(0)
	if refusal == nil && claim.Snapshot != "" {
		_, _, refusal = m.openSnapshot(claim.Snapshot, claim.Shape.Resources)
	}
	for {
		s, fresh, err := m.reserve(claim, refusal)
		if err != nil {
			return hostapi.Slot{}, err
		}
		if err = s.assume(ctx, claim); err == nil {
			m.mu.Lock()
			defer m.mu.Unlock()
			return s.describe(), nil
		}
		if !fresh {
			// An earlier answer may have got through, so this VM may hold work.
			return hostapi.Slot{}, api.Problemf(api.CodeStartFailed, "the sandbox's VM did not come up: %v", err)
		}
		m.config.Log.Warn("a warm slot failed its claim", "slot", s.ID, "error", err)
		s.End(Exit{Reason: "the VM failed when it was claimed: " + err.Error(), Fault: true})
		if err := s.remove(); err != nil {
			return hostapi.Slot{}, err
		}
		if err = disk.Explain(err); api.CodeOf(err) == api.CodeDiskFull {
			return hostapi.Slot{}, err
		} else if claim.Snapshot != "" {
			// The snapshot is the likelier cause, and would cost every warm slot in turn.
			return hostapi.Slot{}, api.Problemf(api.CodeStartFailed, "snapshot %s did not restore: %v", claim.Snapshot, err)
		}
	}
}

// reserve is the atomic step: it ties the sandbox to exactly one slot. With
// refusal set it finds an earlier claim but makes no new one.
func (m *Manager) reserve(claim hostapi.Claim, refusal error) (s *Slot, fresh bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s, err = m.held(claim.Sandbox); err != nil {
		return nil, false, err
	} else if s != nil && s.origin.Snapshot != claim.Snapshot {
		return nil, false, api.Problemf(api.CodeInvalidRequest, "sandbox %s has a VM from another origin; release that first", claim.Sandbox.ID)
	} else if s != nil {
		// From now on a late release by the earlier attempt is refused.
		s.sandbox = claim.Sandbox
		return s, false, nil
	}
	if refusal != nil {
		return nil, false, refusal
	}
	for _, candidate := range m.slots {
		if candidate.suits(claim) && (s == nil || candidate.StartedAt.Before(s.StartedAt)) {
			s = candidate
		}
	}
	if s == nil {
		return nil, false, api.Problemf(api.CodeNoCapacity, "this host has no warm slot in pool %q", claim.Pool)
	}
	s.sandbox, s.origin.Snapshot, m.bySandbox[claim.Sandbox.ID] = claim.Sandbox, claim.Snapshot, s
	return s, true, nil
}

// suits compares shapes too, since an updated pool has old slots for a moment.
func (s *Slot) suits(claim hostapi.Claim) bool {
	want := claim.Shape
	return s.Pool == claim.Pool && s.state() == hostapi.SlotWarm &&
		(s.Shape.Template == want.Template || claim.Snapshot != "") && s.Shape.Resources == want.Resources &&
		(want.Hypervisor == "" || want.Hypervisor == s.Hypervisor)
}

// held returns the sandbox's slot, if any. It needs the manager's lock.
func (m *Manager) held(sandbox hostapi.Sandbox) (*Slot, error) {
	s := m.bySandbox[sandbox.ID]
	if s != nil && sandbox.Generation < s.sandbox.Generation {
		return nil, api.Problemf(api.CodeStaleGeneration, "sandbox %s is at generation %d, and the call was for %d",
			sandbox.ID, s.sandbox.Generation, sandbox.Generation)
	}
	return s, nil
}

// assume records the claim before the guest runs, so that no crash leaves a VM
// that has been someone's looking warm.
func (s *Slot) assume(ctx context.Context, claim hostapi.Claim) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if exit := s.Exit(); exit != nil {
		return errors.New(exit.Reason)
	}
	if err := s.save(); err != nil || s.identified || s.rest != (rest{}) {
		return err
	}
	// Announced afterwards, so that the refill does not compete with the claim.
	defer s.manager.update(func() {})
	if claim.Snapshot != "" {
		return s.assumeSnapshot(ctx, claim)
	}
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	if err := s.machine().Resume(ctx); err != nil {
		return err
	}
	if err := identify(ctx, s.machine(), claim.Sandbox.ID, s.MachineID, claim.Env); err != nil {
		return err
	}
	s.identified = true
	return nil
}

// Release implements hostapi.Slots.
func (m *Manager) Release(_ context.Context, sandbox hostapi.Sandbox) error {
	m.mu.Lock()
	s, err := m.held(sandbox)
	// Condemned under the same lock, so that no newer claim can slip in between.
	condemned := s != nil && s.exit == nil
	if condemned {
		s.exit = &Exit{Reason: "the sandbox was deleted", At: time.Now()}
	}
	m.mu.Unlock()
	if s == nil {
		return err
	}
	if condemned {
		s.settledMachine().Kill()
	}
	<-s.done
	return s.remove()
}
