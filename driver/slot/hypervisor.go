package slot

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/driver/vmm/firecracker"
	"github.com/yurt-sandbox/yurt/driver/vmm/qemu"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/proc"
)

// AutoHypervisor picks Firecracker where it can boot a guest, and QEMU elsewhere.
const AutoHypervisor = "auto"

// probeTimeout is many times what a boot takes on working KVM.
var probeTimeout = 10 * time.Second

// attachers pick up VMs that are already running, whichever hypervisor is chosen now.
var attachers = map[string]vmm.Hypervisor{task.Firecracker: &firecracker.Hypervisor{}, task.QEMU: &qemu.Hypervisor{}}

func (m *Manager) chooseHypervisor(ctx context.Context) error {
	fast, fastErr := firecracker.New(ctx, m.config.Firecracker, m.config.Jailer)
	slow, slowErr := qemu.New(ctx, m.config.QEMU)

	switch m.config.Hypervisor {
	case task.Firecracker:
		m.hypervisor = fast
		return fastErr
	case task.QEMU:
		m.hypervisor, m.fallback = slow, "the driver is set to use QEMU"
		return slowErr
	case AutoHypervisor:
		if !vmm.HardwareVirtualisation() {
			fastErr = errors.New("the CPU offers no hardware virtualisation (no vmx or svm flag)")
		}
		if fastErr == nil {
			fastErr = m.probe(ctx, fast)
		}
		if fastErr == nil {
			m.hypervisor = fast
			return nil
		}
		m.hypervisor, m.fallback = slow, fastErr.Error()
		if slowErr != nil {
			return fmt.Errorf("no hypervisor works: %w; %w", fastErr, slowErr)
		}
		return nil
	default:
		return fmt.Errorf("hypervisor is %q, and must be auto, firecracker or qemu", m.config.Hypervisor)
	}
}

// probe boots a guest, because some KVMs create VMs that never get through early
// boot. The answer is kept until the machine restarts or Firecracker changes, and a
// failure for an hour at most, since the host may only have been busy.
func (m *Manager) probe(ctx context.Context, hypervisor vmm.Hypervisor) error {
	type verdict struct {
		Key, Failure string
		At           time.Time
	}
	boot, err := proc.BootID()
	if err != nil {
		return err
	}
	path := filepath.Join(string(m.config.DataDir), "kvm-probe.json")
	var known verdict
	if key := digest(boot, hypervisor.Class()); atomicfile.ReadJSON(path, &known) != nil || known.Key != key ||
		known.Failure != "" && time.Since(known.At) > time.Hour {
		known = verdict{Key: key, At: time.Now()}
		template, err := m.config.DataDir.Templates().Get(api.DefaultTemplate)
		if err != nil {
			return err
		}
		if err := m.requireSpace(0); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		size := api.Resources{VCPUs: 1, MemoryMB: 128}
		if err := m.withScratchVM(ctx, hypervisor, template.Disk, size, func(*machine.Machine, string) error { return nil }); err != nil {
			known.Failure = fmt.Sprintf("KVM did not boot a guest within %s: %v", probeTimeout, err)
		}
		_ = atomicfile.WriteJSON(path, known, atomicfile.Options{Mode: 0o600})
	}
	if known.Failure != "" {
		return errors.New(known.Failure)
	}
	return nil
}
