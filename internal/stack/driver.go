package stack

import (
	"context"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/setup"
)

func (s *Stack) driver() hostapi.Client {
	return hostapi.NewLocalClient(s.shared("run", hostapi.SlotsSocket))
}

func (l *launch) driverConfig() object {
	driver := object{
		"data_dir": l.VMs(), "socket_dir": l.shared("run"), "hypervisor": l.Hypervisor, "cgroup": l.Cgroup(),
		"first_uid": l.FirstUID(), "host_uid": l.uid(Host), "gateway_uid": l.uid(Gateway),
		// A laptop could not promise each sandbox its whole disk.
		"overcommit_disk": true,
	}
	for setting, program := range map[string]string{"firecracker": "firecracker", "jailer": "jailer", "qemu": "qemu-system-x86_64", "mke2fs": "mke2fs"} {
		// The driver says what is missing, if it turns out to be needed.
		driver[setting], _ = setup.Find(program)
	}
	return driver
}

func (l *launch) driverAnswers(ctx context.Context) error {
	inventory, err := l.driver().Inventory(ctx, 0)
	switch {
	case err != nil:
	case inventory.Fallback != "":
		l.report("The driver is up, EMULATING with QEMU, because %s", inventory.Fallback)
	default:
		l.report("The driver is up, on %s", inventory.Hypervisor)
	}
	return err
}
