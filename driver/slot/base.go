package slot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/driver/template"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

const (
	// baseFormat changes when the VM's devices or a base's files do.
	baseFormat   = 1
	maxBases     = 16
	buildTimeout = 5 * time.Minute
)

// base returns the directory of the snapshot that VMs of this shape restore from,
// booting one to make it if need be. Bases are a cache: the name holds everything
// that a restore depends on, so a change of any of it makes a new one.
func (m *Manager) base(ctx context.Context, shape task.Shape, report func(string)) (string, error) {
	template, err := m.config.DataDir.Templates().Get(shape.Template)
	if err != nil {
		return "", err
	}
	class, err := m.class()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(m.config.DataDir.bases(), class+"-"+digest(template.Digest, shape.Resources))
	markUsed := func() bool { return os.Chtimes(dir, time.Time{}, time.Now()) == nil }
	if markUsed() {
		return dir, nil
	}
	report("Booting the template once, to make its base snapshot")
	built := m.builds.DoChan(dir, func() (any, error) {
		if markUsed() {
			return dir, nil
		}
		// Other starts may be waiting on this one.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), buildTimeout)
		defer cancel()
		m.pruneBases(class)
		return dir, m.buildBase(ctx, template, shape.Resources, dir)
	})
	select {
	case result := <-built:
		return dir, result.Err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (m *Manager) class() (string, error) {
	parts := []any{baseFormat, agent.Version, m.hypervisor.Class()}
	for _, name := range []string{vmm.KernelFile, vmm.InitramfsFile, vmm.ModulesFile} {
		info, err := os.Stat(filepath.Join(m.config.DataDir.Boot(), name))
		if err != nil {
			return "", err
		}
		parts = append(parts, info.Size(), info.ModTime().UnixNano())
	}
	return digest(parts...), nil
}

func digest(parts ...any) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}

func (m *Manager) buildBase(ctx context.Context, template template.Template, size api.Resources, target string) error {
	// Two builds never give the same memory, so each has a name of its own in the store.
	described := hostapi.Snapshot{Version: hostapi.SnapshotVersion, Lineage: hostapi.Lineage{Base: basePrefix + newID(), Template: templatePrefix + template.Digest}}
	return m.bootAndSave(ctx, template.Disk, size,
		func(vm *machine.Machine) error {
			// This brings the shell and the agent's own paths into the guest's memory.
			if err := Exercise(ctx, vm, newMachineID()); err != nil || template.WarmURL == "" {
				return err
			}
			return warmServer(ctx, vm, template.WarmURL)
		},
		func(snapshot string) error {
			if err := seal(snapshot, described); err != nil {
				return err
			}
			return os.Rename(snapshot, target)
		})
}

// bootDisk makes a base for one use, and leaves the guest's files as they are.
func (m *Manager) bootDisk(ctx context.Context, source string, size api.Resources, target string) error {
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	return m.bootAndSave(ctx, source, size, func(*machine.Machine) error { return nil }, func(snapshot string) error { return os.Rename(snapshot, target) })
}

// bootAndSave calls warm while the VM runs, and then keep with the snapshot's folder.
func (m *Manager) bootAndSave(ctx context.Context, source string, size api.Resources, warm func(*machine.Machine) error, keep func(string) error) error {
	if err := m.requireSpace(size.MemoryMB); err != nil {
		return err
	}
	return m.withScratchVM(ctx, m.hypervisor, source, size, func(vm *machine.Machine, dir string) error {
		if err := warm(vm); err != nil {
			return err
		}
		vm.Disconnect()
		snapshot := filepath.Join(dir, "snapshot")
		if err := os.Mkdir(snapshot, 0o700); err != nil {
			return err
		}
		if err := vm.Pause(ctx); err != nil {
			return err
		}
		if err := vm.Save(ctx, snapshot); err != nil {
			return err
		}
		if err := disk.Clone(filepath.Join(dir, vmm.DiskFile), filepath.Join(snapshot, vmm.DiskFile)); err != nil {
			return err
		}
		vm.Kill()
		<-vm.Done()
		return keep(snapshot)
	})
}

// withScratchVM boots a disk for use, and then leaves no trace of it.
func (m *Manager) withScratchVM(ctx context.Context, hypervisor vmm.Hypervisor, source string, size api.Resources,
	use func(vm *machine.Machine, dir string) error,
) error {
	uid, err := m.takeUID()
	if err != nil {
		return err
	}
	defer m.returnUID(uid)
	dir, err := os.MkdirTemp(m.config.DataDir.scratch(), "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	spec := m.vmSpec(dir, uid, size)
	if err := cloneDisk(source, spec); err != nil {
		return err
	}
	spec.DiskMB = size.DiskMB
	vm, err := machine.Start(ctx, hypervisor, spec, m.scratchCgroup().Child(filepath.Base(dir)))
	if err != nil {
		return err
	}
	return errors.Join(use(vm, dir), vm.Destroy())
}

// pruneBases makes room for one more. VMs keep their own links to what they use.
func (m *Manager) pruneBases(class string) {
	entries, _ := os.ReadDir(m.config.DataDir.bases())
	var usable []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), class) {
			usable = append(usable, info)
		} else {
			m.dropBase(entry.Name())
		}
	}
	slices.SortFunc(usable, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, leastUsed := range usable[min(len(usable), maxBases-1):] {
		m.dropBase(leastUsed.Name())
	}
}

// dropBase moves it away first, so that no start finds half a base.
func (m *Manager) dropBase(name string) {
	doomed := filepath.Join(m.config.DataDir.scratch(), name)
	if os.Rename(filepath.Join(m.config.DataDir.bases(), name), doomed) == nil {
		_ = os.RemoveAll(doomed)
	}
}
