package slot

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/machine"
)

// Prime implements hostapi.Slots.
func (m *Manager) Prime(ctx context.Context, prime hostapi.Prime) (bool, error) {
	ctx = context.WithoutCancel(ctx)
	var s *Slot
	m.mu.Lock()
	for _, candidate := range m.oldestFirst() {
		if s == nil && candidate.Empty && candidate.Pool == prime.Pool && candidate.Shape == prime.Shape && candidate.primed != prime.Snapshot && candidate.vacant() {
			s = candidate
		}
	}
	m.mu.Unlock()
	if s == nil {
		return false, nil
	}
	if prime.Snapshot == "" {
		s.retire()
		return true, nil
	}
	if err := m.checkSources(hostapi.Claim{Shape: prime.Shape, Snapshot: prime.Snapshot}); err != nil {
		return false, err
	}
	err := s.prime(ctx, prime.Snapshot)
	if err != nil {
		s.End(Exit{Reason: "its template did not start: " + err.Error(), Fault: true})
	}
	return true, disk.Explain(err)
}

// retire ends the slot, for its pool to replace, unless a claim has just taken it.
func (s *Slot) retire() {
	retired := false
	s.manager.update(func() {
		if retired = s.vacant(); retired {
			s.exit = &Exit{Reason: "its template was deleted", At: time.Now()}
		}
	})
	if retired {
		s.saveOrLog()
		s.kill()
	}
}

// prime leaves the snapshot's VM paused, with its commands still frozen.
func (s *Slot) prime(ctx context.Context, snapshot string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	m, wanted := s.manager, false
	m.update(func() {
		if wanted = s.vacant() && s.primed != snapshot; wanted {
			s.primed, s.origin.Latest = "", []string{snapshot}
		}
	})
	if !wanted {
		return nil
	}
	dir, _, err := m.findSnapshot(snapshot)
	if err == nil {
		// A driver that dies from here on finds the slot empty, and clears it.
		err = s.save()
	}
	if err == nil {
		err = s.replaceVM(ctx, dir, true, nil)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	// A rehearsal, so that the claim finds the agent's pages resident.
	if err := errors.Join(s.inherit(ctx, nil, nil), s.machine().Pause(ctx)); err != nil {
		return err
	}
	m.update(func() { s.primed, s.Hypervisor, s.Class = snapshot, m.hypervisor.Name(), m.snapshotClass() })
	return s.save()
}

// recoverEmpty removes what a priming that was cut short has left.
func (s *Slot) recoverEmpty() {
	_ = os.Remove(s.diskPath())
	if err := machine.Clear(vmDir(s.Dir()), s.Cgroup()); err != nil {
		s.manager.config.Log.Error("cannot clean up after a VM", "slot", s.ID, "error", err)
	}
	go s.watch()
}
