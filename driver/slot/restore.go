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
	name := &agent.Name{Hostname: claim.Sandbox.ID, MachineID: s.MachineID}
	if own {
		name.MachineID = found.MachineID
	}
	primed := s.primed == claim.Snapshot && !claim.Boot && !own
	s.manager.update(func() {
		if !primed {
			s.Hypervisor, s.Class = s.manager.hypervisor.Name(), s.manager.snapshotClass()
		}
		s.origin.Lineage, s.origin.MachineID = found.Lineage, name.MachineID
		s.rest = rest{Step: claim.Step, Stopped: true, Frozen: !claim.Boot, Held: true}
	})
	var volumes []hostapi.Volume
	if mounted = own && !claim.Boot; mounted {
		name, volumes = nil, claim.Volumes
	}
	if !primed {
		done, err := s.manager.starts.take(ctx, claim.Snapshot)
		if err != nil {
			return false, err
		}
		defer done()
		if err := s.replaceVM(ctx, dir, !claim.Boot, volumes); err != nil {
			return false, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	if primed {
		if err := s.machine().Resume(ctx); err != nil {
			return false, err
		}
	}
	return mounted, s.inherit(ctx, name, claim.Env)
}

// inherit leaves the guest's name and variables alone if name is nil.
func (s *Slot) inherit(ctx context.Context, name *agent.Name, env map[string]string) error {
	if err := s.machine().Agent.Inherit(ctx, agent.Inherit{UnixNano: time.Now().UnixNano(), Entropy: randomBytes(32), Name: name, Env: env}); err != nil {
		return fmt.Errorf("give the guest its identity: %w", err)
	}
	return nil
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
	began := time.Now()
	vm, err := machine.Start(ctx, s.manager.hypervisor, spec, s.Cgroup())
	if err == nil {
		snapshotRestores.Observe(time.Since(began).Seconds())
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
