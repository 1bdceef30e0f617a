package slot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

const restoreTimeout = 2 * time.Minute

// Start restores a VM into a new slot, telling report of any slow step. If the
// slot is running already it returns that, so a start cut short can be repeated.
// On failure it leaves nothing.
func (m *Manager) Start(ctx context.Context, spec Spec, report func(string)) (*Slot, error) {
	if want := spec.Shape.Hypervisor; want != "" && want != m.hypervisor.Name() {
		return nil, api.Problemf(api.CodeStartFailed, "the job demands %s, but this host runs %s; add a constraint on ${attr.driver.yurt.hypervisor}",
			want, m.hypervisor.Name())
	}
	s := m.newSlot(facts{Spec: spec, StartedAt: time.Now(), Hypervisor: m.hypervisor.Name(), Class: m.snapshotClass(), MachineID: newMachineID()})
	for {
		var earlier *Slot
		m.update(func() {
			if earlier = m.slots[spec.ID]; earlier == nil {
				m.slots[spec.ID] = s
			}
		})
		if earlier == nil {
			break
		}
		<-earlier.ready
		if earlier.Exit() == nil {
			return earlier, nil
		}
		if sandbox := earlier.Sandbox(); sandbox.ID != "" {
			return nil, fmt.Errorf("the slot held sandbox %s, whose disk a restart would lose", sandbox.ID)
		}
		if err := earlier.Discard(); err != nil {
			return nil, err
		}
	}

	if err := s.start(ctx, report); err != nil {
		// A hypervisor reports a full disk in its own words, or just dies.
		if full := m.requireSpace(0); api.CodeOf(full) == api.CodeDiskFull {
			err = full
		}
		if ctx.Err() == nil {
			failedStarts.Inc()
		}
		return nil, s.abandon(disk.Explain(err))
	}
	m.update(func() { close(s.ready) })
	go s.watch()
	if s.Awaited && s.Pool != "" && !s.Empty {
		go s.rehearseIfLeft(awaitedFor)
	}
	return s, nil
}

func (s *Slot) start(ctx context.Context, report func(string)) error {
	m := s.manager
	if err := cmp.Or(m.requireSpace(0), m.requireRoomForAll(hostapi.Claim{})); err != nil {
		return err
	}
	if s.Empty {
		if err := s.makeRoom(); err != nil {
			return err
		}
		return s.save()
	}
	base, err := m.base(ctx, s.Shape, report)
	if err != nil {
		return err
	}
	done, err := m.starts.take(ctx, base)
	if err != nil {
		return err
	}
	defer done()
	if err := s.makeRoom(); err != nil {
		return err
	}
	restoring, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	if err := s.restore(restoring, base); err != nil {
		if ctx.Err() == nil && m.requireSpace(0) == nil {
			// The base may be damaged, and making another costs only a boot.
			m.dropBase(filepath.Base(base))
		}
		return err
	}
	return s.save()
}

func (s *Slot) makeRoom() (err error) {
	if s.UID, err = s.manager.takeUID(); err != nil {
		return err
	}
	return os.Mkdir(s.Dir(), 0o700)
}

func (s *Slot) restore(ctx context.Context, base string) error {
	spec := s.manager.vmSpec(s.Dir(), s.UID, s.Shape.Resources)
	spec.Snapshot = base
	var described hostapi.Snapshot
	if err := atomicfile.ReadJSON(filepath.Join(base, snapshotFile), &described); err != nil {
		return err
	}
	s.manager.update(func() { s.origin.Lineage = described.Lineage })
	if err := cloneDisk(filepath.Join(base, vmm.DiskFile), spec); err != nil {
		return err
	}
	began := time.Now()
	vm, err := machine.Start(ctx, s.manager.hypervisor, spec, s.Cgroup())
	if err != nil {
		return err
	}
	baseRestores.Observe(time.Since(began).Seconds())
	s.vm.Store(vm)
	if s.Pool == "" {
		return identify(ctx, vm, s.ID, s.MachineID, nil)
	}
	if !s.Awaited {
		if err := Exercise(ctx, vm, s.MachineID); err != nil {
			return err
		}
	}
	return vm.Pause(ctx)
}

// abandon undoes a start that failed with cause.
func (s *Slot) abandon(cause error) error {
	var cleanup error
	if vm := s.machine(); vm != nil {
		cleanup = vm.Destroy()
	}
	s.manager.returnUID(s.UID)
	s.recordExit(Exit{Reason: cause.Error(), Fault: true})
	close(s.done)
	close(s.ready)
	return errors.Join(cause, cleanup, s.remove())
}

func vmDir(slotDir string) string { return filepath.Join(slotDir, "vm") }

func (m *Manager) vmSpec(dir string, uid int, size api.Resources) vmm.Spec {
	return vmm.Spec{
		Dir:      vmDir(dir),
		Disk:     filepath.Join(dir, vmm.DiskFile),
		BootDir:  m.config.DataDir.Boot(),
		UID:      uid,
		VCPUs:    size.VCPUs,
		MemoryMB: size.MemoryMB,
	}
}

// cloneDisk also makes the files of the spare drives, if they are missing.
func cloneDisk(source string, spec vmm.Spec) error {
	if err := disk.Clone(source, spec.Disk); err != nil {
		return err
	}
	for _, name := range vmm.Drives() {
		file, err := os.OpenFile(filepath.Join(filepath.Dir(spec.Disk), name), os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Chown(spec.UID, spec.UID), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
