package slot

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

// End stops the VM and waits until it is gone. The first exit given is the one kept.
func (s *Slot) End(exit Exit) {
	<-s.ready
	if s.recordExit(exit) {
		// Saved first, so that a crash cannot turn this into an unexplained death.
		s.saveOrLog()
		s.kill()
	}
	<-s.done
}

// Discard ends a slot that its owner is done with. A sandbox's disk outlives
// that, until the sandbox is released.
func (s *Slot) Discard() error {
	s.End(Exit{Reason: "its Nomad allocation was removed"})
	if s.Sandbox().ID != "" {
		return nil
	}
	return s.remove()
}

// DiscardOrphans discards the unclaimed slots whose owner has forgotten them,
// as it does when it dies part-way through starting one.
func (m *Manager) DiscardOrphans() {
	for _, s := range m.All() {
		if _, err := os.Stat(s.OwnerDir); s.OwnerDir == "" || !errors.Is(err, fs.ErrNotExist) || s.Sandbox().ID != "" {
			continue
		}
		if err := s.Discard(); err != nil {
			m.config.Log.Error("cannot discard an orphaned slot", "slot", s.ID, "error", err)
		}
	}
}

// recordExit reports whether exit is the slot's first.
func (s *Slot) recordExit(exit Exit) (first bool) {
	exit.At = time.Now()
	s.manager.update(func() {
		if first = s.exit == nil; first {
			s.exit = &exit
		}
	})
	return first
}

// kill ends the VM, if there is one, of a slot whose exit has been recorded.
func (s *Slot) kill() {
	if vm := s.settledMachine(); vm != nil {
		vm.Kill()
	}
	s.stir()
}

func (s *Slot) stir() {
	select {
	case s.stirred <- struct{}{}:
	default:
	}
}

func (s *Slot) watch() {
	defer close(s.done)
	defer s.manager.returnUID(s.UID)
	if s.machine() == nil {
		<-s.stirred
	}
	vm := s.machine()
	if vm == nil {
		return
	}
	for {
		<-vm.Done()
		if s.replacing.Lock(); s.machine() == vm {
			break
		}
		vm = s.machine()
		s.replacing.Unlock()
	}
	if s.Exit() == nil && s.recordExit(Exit{Reason: vm.Obituary(), Fault: true, OOM: s.Cgroup().OOMKilled()}) {
		s.saveOrLog()
	}
	s.replacing.Unlock()
	if err := vm.Destroy(); err != nil {
		s.manager.config.Log.Error("cannot clean up after a VM", "slot", s.ID, "error", err)
	}
}

// remove deletes an ended slot's files and forgets it.
func (s *Slot) remove() error {
	s.files.Lock()
	defer s.files.Unlock()
	if s.removed {
		return nil
	}
	if err := os.RemoveAll(s.Dir()); err != nil {
		return err
	}
	s.removed = true
	captured := false
	s.manager.update(func() {
		captured = len(s.origin.Latest) > 0
		delete(s.manager.slots, s.ID)
		delete(s.manager.bySandbox, s.sandbox.ID)
	})
	if !captured {
		return nil
	}
	// The sandbox may live on, and a power cut must not bring back its old disk.
	return atomicfile.Sync(s.manager.config.DataDir.Slots())
}
