package slot

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

// origin is what a slot was claimed for. It is in the slot's record.
type origin struct {
	// Snapshot is "" for the slot's own VM.
	Snapshot string `json:"snapshot,omitempty"`
	Restored bool   `json:"restored,omitempty"`
}

// assumeSnapshot gives a claimed slot a VM from a snapshot in place of its warm one.
// A repeat finds that in the record, and never rewinds a VM that may have run.
func (s *Slot) assumeSnapshot(ctx context.Context, claim hostapi.Claim) error {
	if s.origin.Restored {
		return nil
	}
	dir, found, err := s.manager.openSnapshot(claim.Snapshot, s.Shape.Resources)
	if err != nil {
		return err
	}
	if err := s.replaceVM(ctx, dir); err != nil {
		return err
	}
	name := &agent.Name{Hostname: claim.Sandbox.ID, MachineID: s.MachineID}
	if found.Sandbox == claim.Sandbox.ID {
		name = &agent.Name{}
	}
	if err := s.resume(ctx, name); err != nil {
		return err
	}
	s.manager.update(func() { s.origin.Restored = true })
	return s.save()
}

func (s *Slot) replaceVM(ctx context.Context, snapshot string) error {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	if exit := s.Exit(); exit != nil {
		// Nobody watches the slot any more, so a new VM would never be ended.
		return errors.New(exit.Reason)
	}
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	spec := s.manager.vmSpec(s.Dir(), s.UID, s.Shape.Resources)
	spec.Snapshot, spec.Captured = snapshot, true
	if err := s.machine().Destroy(); err != nil {
		return err
	}
	if err := os.Remove(spec.Disk); err != nil {
		return err
	}
	if err := cloneDisk(filepath.Join(snapshot, vmm.DiskFile), spec); err != nil {
		return err
	}
	vm, err := machine.Start(ctx, s.manager.hypervisor, spec, s.Cgroup())
	if err == nil {
		s.vm.Store(vm)
	}
	return err
}

// machine is nil before the slot is ready, and if its VM was found dead.
func (s *Slot) machine() *machine.Machine { return s.vm.Load() }

// settledMachine waits out a replacement.
func (s *Slot) settledMachine() *machine.Machine {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	return s.machine()
}
