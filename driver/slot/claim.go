package slot

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

const (
	identifyTimeout = 20 * time.Second
	// claimTurn is the longest that a guest which stalls holds up the next claim.
	claimTurn = 100 * time.Millisecond
)

// Claim implements hostapi.Slots.
func (m *Manager) Claim(ctx context.Context, claim hostapi.Claim) (hostapi.Slot, error) {
	if claim.Sandbox.ID == "" || claim.Pool == "" {
		return hostapi.Slot{}, api.Problemf(api.CodeInvalidRequest, "a claim needs a sandbox and a pool")
	}
	// A caller that hangs up must not cost the slot, which a retry will ask for.
	ctx, began := context.WithoutCancel(ctx), time.Now()
	if err := m.supersede(ctx, claim); err != nil {
		return hostapi.Slot{}, err
	}
	refusal := cmp.Or(m.requireSpace(0), m.checkSources(claim))
	if refusal == nil && len(claim.Volumes) > 0 {
		refusal = m.requireRoomForAll(claim)
	}
	for {
		s, fresh, err := m.reserve(claim, refusal)
		if err != nil {
			return hostapi.Slot{}, err
		}
		if err = s.assume(ctx, claim); err == nil {
			timeClaim(claim, began)
			m.mu.Lock()
			defer m.mu.Unlock()
			return s.describe(), nil
		}
		if exit := s.Exit(); !fresh || !plain(claim) && exit != nil && !exit.Fault {
			// An earlier answer may have got through, so this VM may hold work.
			return hostapi.Slot{}, api.Problemf(api.CodeStartFailed, "the sandbox's VM did not come up: %v", err)
		}
		failedClaims.Inc()
		m.config.Log.WarnContext(ctx, "a warm slot failed its claim", "slot", s.ID, "error", err)
		s.End(Exit{Reason: "the VM failed when it was claimed: " + err.Error(), Fault: true})
		if err := s.remove(); err != nil {
			return hostapi.Slot{}, err
		}
		// What the claim brought is the likelier cause, and would cost every warm slot in turn.
		switch err = disk.Explain(err); {
		case api.CodeOf(err) != "":
			return hostapi.Slot{}, err
		case claim.Snapshot != "":
			return hostapi.Slot{}, api.Problemf(api.CodeSnapshotUnusable, "snapshot %s did not start: %v", claim.Snapshot, err)
		case !plain(claim):
			return hostapi.Slot{}, api.Problemf(api.CodeVolumeUnusable, "the volumes could not be attached: %v", err)
		}
	}
}

// plain reports whether the claim takes the warm VM as it is.
func plain(claim hostapi.Claim) bool { return claim.Snapshot == "" && len(claim.Volumes) == 0 }

// supersede releases the slot of an earlier step, which a suspend left to be tidied up.
func (m *Manager) supersede(ctx context.Context, claim hostapi.Claim) error {
	var earlier hostapi.Sandbox
	m.mu.Lock()
	if s := m.bySandbox[claim.Sandbox.ID]; s != nil && s.origin.Step < claim.Step && s.sandbox.Generation < claim.Sandbox.Generation {
		earlier = s.sandbox
	}
	m.mu.Unlock()
	if earlier.ID == "" {
		return nil
	}
	return m.Release(ctx, earlier)
}

// reserve is the atomic step: it ties the sandbox to exactly one slot. With
// refusal set it finds an earlier claim but makes no new one.
func (m *Manager) reserve(claim hostapi.Claim, refusal error) (s *Slot, fresh bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s, err = m.held(claim.Sandbox); err != nil {
		return nil, false, err
	} else if s != nil && s.origin.Step != claim.Step {
		return nil, false, api.Problemf(api.CodeStaleGeneration, "sandbox %s has a VM from another step", claim.Sandbox.ID)
	} else if s != nil {
		// From now on a late release by the earlier attempt is refused.
		s.sandbox = claim.Sandbox
		return s, false, nil
	}
	if refusal != nil {
		return nil, false, refusal
	}
	for _, candidate := range m.slots {
		if candidate.suits(claim) && (s == nil || candidate.readier(s, claim)) {
			s = candidate
		}
	}
	if s == nil {
		return nil, false, api.Problemf(api.CodeNoCapacity, "this host has no warm slot in pool %q", claim.Pool)
	}
	s.sandbox, s.origin.Step, m.bySandbox[claim.Sandbox.ID] = claim.Sandbox, claim.Step, s
	return s, true, nil
}

// readier prefers a slot that holds the claim's snapshot, and then the older.
func (s *Slot) readier(other *Slot, claim hostapi.Claim) bool {
	if primed := s.primed == claim.Snapshot; primed != (other.primed == claim.Snapshot) {
		return primed
	}
	return s.StartedAt.Before(other.StartedAt)
}

// suits compares shapes too, since an updated pool has old slots for a moment.
func (s *Slot) suits(claim hostapi.Claim) bool {
	want, hypervisor := claim.Shape, s.Hypervisor
	if claim.Snapshot != "" {
		hypervisor = s.manager.hypervisor.Name()
	}
	return s.Pool == claim.Pool && s.vacant() &&
		(s.Shape.Template == want.Template && !s.Empty || claim.Snapshot != "") && s.Shape.Resources == want.Resources &&
		(want.Hypervisor == "" || want.Hypervisor == hypervisor)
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
	switch exit := s.Exit(); {
	case exit != nil:
		return errors.New(exit.Reason)
	case s.origin.Begun && !s.origin.Ready:
		return errors.New("an earlier attempt was cut short")
	case s.identified || s.origin.Ready || s.rest != (rest{}):
		return s.save()
	}
	defer s.manager.announceSoon()
	if !plain(claim) {
		return s.furnish(ctx, claim)
	}
	if err := s.saveClaim(); err != nil {
		return err
	}
	return s.identify(ctx, claim)
}

func (s *Slot) identify(ctx context.Context, claim hostapi.Claim) error {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	done, err := s.manager.claims.takeFor(ctx, claimTurn)
	if err != nil {
		return err
	}
	defer done()
	if err := s.machine().Resume(ctx); err != nil {
		return err
	}
	err = identify(ctx, s.machine(), claim.Sandbox.ID, s.MachineID, claim.Env)
	s.identified = err == nil
	return err
}

// furnish gives the slot the claim's snapshot and volumes. It is never repeated, since
// that would change disks under a guest that may have seen them.
func (s *Slot) furnish(ctx context.Context, claim hostapi.Claim) (err error) {
	s.manager.update(func() {
		s.origin.Begun, s.origin.VolumesMB, s.origin.Latest = true, volumesMB(claim), []string{claim.Snapshot}
		for _, volume := range claim.Volumes {
			s.origin.Latest = append(s.origin.Latest, volume.Snapshot)
		}
	})
	if err := s.save(); err != nil {
		return err
	}
	mounted := false
	if claim.Snapshot != "" {
		mounted, err = s.restoreSnapshot(ctx, claim)
	} else {
		err = s.identify(ctx, claim)
	}
	for drive, volume := range claim.Volumes {
		if err == nil && !mounted {
			err = s.mountVolume(ctx, drive, volume)
		}
		if err == nil {
			// After a power cut this file is taken for the volume.
			err = atomicfile.Sync(filepath.Join(s.Dir(), vmm.VolumeFile(drive)))
		}
	}
	if err != nil {
		return err
	}
	s.manager.update(func() { s.origin.Ready = true })
	if err := s.saveClaim(); err != nil || len(claim.Volumes) == 0 {
		return err
	}
	// A guest can sync a volume and never its root disk, which has the claim.
	return atomicfile.Sync(s.diskPath())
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
		s.kill()
	}
	<-s.done
	return s.remove()
}
