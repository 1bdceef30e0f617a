package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/hostfiles"
	"github.com/yurt-sandbox/yurt/internal/image"
	"github.com/yurt-sandbox/yurt/internal/proc"
	"github.com/yurt-sandbox/yurt/internal/stack"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

// machineFlags describe a host of a fleet, and default to what its driver does.
type machineFlags struct {
	dataDir, device, pluginDir, cgroup string
}

func machine() *cobra.Command {
	f := &machineFlags{}
	step := func(name, short string, run func(context.Context) error) *cobra.Command {
		return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
			if err := becomeRoot("to manage this host's VMs"); err != nil {
				return err
			}
			ctx, stop := untilInterrupted(command)
			defer stop()
			return run(ctx)
		}}
	}
	images := step("images", "Build the guest kernel and templates into the cache, so that prepare needs no network", buildImages)
	prepare := step("prepare", "Mount the VMs' storage, and install the guest kernel, the templates and the driver", f.prepare)
	park := step("park", "Save and stop this host's VMs, once Nomad has stopped", f.park)
	for _, command := range []*cobra.Command{prepare, park} {
		command.Flags().StringVar(&f.dataDir, "data-dir", "/var/lib/yurt/vms", "the driver's data_dir")
	}
	prepare.Flags().StringVar(&f.device, "device", os.Getenv("YURT_DATA_DEVICE"), "a disk to mount there, which is formatted if blank (YURT_DATA_DEVICE)")
	prepare.Flags().StringVar(&f.pluginDir, "plugin-dir", "/var/lib/nomad/plugins", "Nomad's plugin_dir")
	park.Flags().StringVar(&f.cgroup, "cgroup", "yurt", "the driver's cgroup")

	command := &cobra.Command{Use: "machine", Short: "Prepare a host of a fleet at boot, and save its VMs at shutdown"}
	command.AddCommand(images, prepare, park)
	return command
}

func buildImages(ctx context.Context) error {
	_, err := image.LoadAll(ctx, os.Stderr)
	return err
}

func (f *machineFlags) vms() (slot.DataDir, error) {
	if !filepath.IsAbs(f.dataDir) {
		return "", fmt.Errorf("--data-dir is %q, and must be an absolute path", f.dataDir)
	}
	dir := filepath.Clean(f.dataDir)
	if local, err := stack.Open(filepath.Dir(dir)); err == nil && filepath.Base(dir) == filepath.Base(string(local.VMs())) {
		return "", fmt.Errorf("%s belongs to the one-machine stack, which `yurt up` and `yurt down` manage", dir)
	}
	return slot.DataDir(dir), nil
}

func (f *machineFlags) prepare(ctx context.Context) error {
	vms, err := f.vms()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if f.device != "" {
		err = volume.EnsureDevice(ctx, string(vms), f.device)
	} else {
		err = volume.Ensure(ctx, string(vms), math.MaxInt64)
	}
	if err != nil {
		return err
	}
	if err := hostfiles.Install(ctx, vms.Boot(), vms.Templates(), filepath.Join(filepath.Dir(self), "yurt-guest"), os.Stderr); err != nil {
		return err
	}
	if err := hostfiles.InstallInterpreter(ctx, vms.Templates(), os.Stderr); err != nil {
		return err
	}
	if err := os.MkdirAll(f.pluginDir, 0o755); err != nil {
		return err
	}
	// A copy, so that upgrading the package does not change the driver that Nomad relaunches after a crash.
	if _, err := hostfiles.InstallProgram(filepath.Join(filepath.Dir(self), "nomad-driver-yurt"), f.pluginDir); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "%s is ready, with the templates %s.\n", vms, strings.Join(vms.Templates().Names(), ", "))
	return nil
}

func (f *machineFlags) park(context.Context) error {
	vms, err := f.vms()
	if err != nil {
		return err
	}
	if !filepath.IsLocal(f.cgroup) || filepath.Clean(f.cgroup) == "." {
		return fmt.Errorf("--cgroup is %q, and must be a relative path such as \"yurt\"", f.cgroup)
	}
	if slots, _ := os.ReadDir(vms.Slots()); len(slots) == 0 {
		return nil
	}
	if err := endOrphanedDriver(vms); err != nil {
		return err
	}
	saved, lost, err := slot.ParkAll(slot.Config{DataDir: vms, Cgroup: cgroup.Group(filepath.Clean(f.cgroup)), Log: slog.Default()}, "its host was shut down")
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Sandboxes saved: %d.\n", len(saved))
	if len(lost) > 0 {
		return fmt.Errorf("the memory of %s could not be saved; `yurt wake` will boot each from its disk", strings.Join(lost, ", "))
	}
	return nil
}

// endOrphanedDriver is for a driver whose Nomad was killed, which would keep the VMs from being saved.
func endOrphanedDriver(vms slot.DataDir) error {
	pid, err := vms.ManagerPID()
	if pid == 0 {
		return err
	}
	driver, err := proc.Adopt(pid)
	if errors.Is(err, proc.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); err == nil && !strings.Contains(string(status), "\nPPid:\t1\n") {
		return fmt.Errorf("the driver (process %d) is still running these VMs; stop Nomad first", pid)
	}
	driver.Signal(syscall.SIGKILL)
	<-driver.Done()
	return nil
}
