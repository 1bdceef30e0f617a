package slot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

// origin is what a slot's VM was made from. It is in the slot's record.
type origin struct {
	hostapi.Lineage
	// Step is that of the claim.
	Step int64 `json:"step,omitempty"`
	// Begun and Ready bracket the work of a claim that has a snapshot or volumes.
	Begun bool `json:"begun,omitempty"`
	Ready bool `json:"ready,omitempty"`
	// MachineID is set if the guest has kept an earlier VM's.
	MachineID string `json:"machine_id,omitempty"`
	VolumesMB int    `json:"volumes_mb,omitempty"`
	// Latest names the snapshots that its next will be compared with, so the cache keeps them.
	Latest []string `json:"latest,omitempty"`
}

// restoreSnapshot gives a claimed slot a VM from a snapshot in place of any warm one,
// and reports whether that has its volumes mounted already.
func (s *Slot) restoreSnapshot(ctx context.Context, claim hostapi.Claim) (mounted bool, err error) {
	dir, found, err := s.manager.findSnapshot(claim.Snapshot)
	if err != nil {
		return false, err
	}
	if claim.Boot {
		// A VM can be captured only if it was restored, so the disk gets a base of its own.
		booted := filepath.Join(s.manager.config.DataDir.scratch(), newID())
		defer os.RemoveAll(booted)
		if err := s.manager.bootDisk(ctx, filepath.Join(dir, vmm.DiskFile), s.Shape.Resources, booted); err != nil {
			return false, err
		}
		dir = booted
	}
	own := found.Sandbox == claim.Sandbox.ID
	inherit := agent.Inherit{Name: &agent.Name{Hostname: claim.Sandbox.ID, MachineID: s.MachineID}, Env: claim.Env}
	if own {
		inherit.Name.MachineID = found.MachineID
	}
	s.manager.update(func() {
		s.Hypervisor, s.Class = s.manager.hypervisor.Name(), s.manager.snapshotClass()
		s.origin.Lineage, s.origin.MachineID = found.Lineage, inherit.Name.MachineID
		s.rest = rest{Step: claim.Step, Stopped: true, Frozen: !claim.Boot, Held: true}
	})
	var volumes []hostapi.Volume
	if mounted = own && !claim.Boot; mounted {
		inherit, volumes = agent.Inherit{}, claim.Volumes
	}
	if err := s.replaceVM(ctx, dir, !claim.Boot, volumes); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	inherit.UnixNano, inherit.Entropy = time.Now().UnixNano(), randomBytes(32)
	if err := s.machine().Agent.Inherit(ctx, inherit); err != nil {
		return false, fmt.Errorf("give the guest its identity: %w", err)
	}
	return mounted, nil
}

func (s *Slot) replaceVM(ctx context.Context, snapshot string, captured bool, volumes []hostapi.Volume) error {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	if exit := s.Exit(); exit != nil {
		// Nobody watches the slot any more, so a new VM would never be ended.
		return errors.New(exit.Reason)
	}
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	spec := s.manager.vmSpec(s.Dir(), s.UID, s.Shape.Resources)
	spec.Snapshot, spec.Captured = snapshot, captured
	if warm := s.machine(); warm != nil {
		if err := cmp.Or(warm.Destroy(), os.Remove(spec.Disk)); err != nil {
			return err
		}
	}
	if err := cloneDisk(filepath.Join(snapshot, vmm.DiskFile), spec); err != nil {
		return err
	}
	for drive, volume := range volumes {
		if err := s.fillDrive(ctx, drive, volume); err != nil {
			return err
		}
	}
	vm, err := machine.Start(ctx, s.manager.hypervisor, spec, s.Cgroup())
	if err == nil {
		s.vm.Store(vm)
		s.stir()
	}
	return err
}

// machine is nil before the slot is ready, while it is empty, and if its VM was found dead.
func (s *Slot) machine() *machine.Machine { return s.vm.Load() }

// settledMachine waits out a replacement.
func (s *Slot) settledMachine() *machine.Machine {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	return s.machine()
}
