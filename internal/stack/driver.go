package stack

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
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

func (l *launch) startDirectDriver(ctx context.Context) error {
	config := l.driverConfig()
	config["memory_limit_mb"] = l.memoryLimitMB()
	text, err := json.MarshalIndent(config, "", "  ")
	if err == nil {
		err = atomicfile.Update(l.path("conf", driverConfigFile), text, atomicfile.Options{Mode: 0o600})
	}
	if err != nil {
		return err
	}
	return l.run(ctx, supervisor.Service{
		Name: Driver, Argv: []string{l.shared("plugins", driverBinary), driver.DirectFlag, l.shared("conf", driverConfigFile)},
		Env: []string{systemPath}, Inputs: l.driverDigest + shortHash(string(text)),
	}, l.driverAnswers)
}

func (s *Stack) directDriverHealth() (string, error) {
	text, err := os.ReadFile(s.path("run", driver.HealthFile))
	if err != nil {
		return "", fmt.Errorf("the driver is not serving yet; see `yurt logs %s`", Driver)
	}
	return string(text), nil
}
