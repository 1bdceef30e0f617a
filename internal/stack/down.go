package stack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/proc"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

// Down saves each sandbox's memory beside its disk, stops every process and VM of the
// stack, and undoes its mounts. Its data stays. It carries on past errors, but ends
// VMs that it could not even try to save only if forced.
func (s *Stack) Down(ctx context.Context, force bool, progress io.Writer) error {
	if err := requireRoot(); err != nil {
		return err
	}
	lock, err := lockDir(ctx, s.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	return errors.Join(s.dirs().Stop(Supervisor), s.stopServices("the stack was stopped", force, progress), s.unmount())
}

func (s *Stack) stopServices(reason string, force bool, progress io.Writer) (err error) {
	for _, name := range slices.Backward(s.services()) {
		if err = errors.Join(err, s.dirs().Stop(name)); name == NomadClient || name == Driver {
			err = errors.Join(err, s.stopDriver(), s.endVMs(reason, force, progress))
		}
	}
	return err
}

// endVMs stands in for the driver, so it works whatever state that was in.
func (s *Stack) endVMs(reason string, force bool, progress io.Writer) error {
	if slots, _ := os.ReadDir(s.VMs().Slots()); len(slots) == 0 {
		return s.Cgroup().Remove()
	}
	defer time.AfterFunc(2*time.Second, func() { fmt.Fprintln(progress, "Saving the sandboxes' memory") }).Stop()
	saved, lost, err := slot.ParkAll(slot.Config{DataDir: s.VMs(), Cgroup: s.Cgroup(), Log: slog.New(slog.NewTextHandler(progress, nil))}, reason)
	if err != nil && !force {
		return fmt.Errorf("the VMs are still running, since they could not be saved; `yurt down --force` ends them: %w", err)
	}
	if len(saved) > 0 {
		fmt.Fprintf(progress, "Sandboxes saved: %d. Those that were running wake after `yurt up`.\n", len(saved))
	}
	if len(lost) > 0 {
		err = errors.Join(err, fmt.Errorf("the memory of %s could not be saved; `yurt wake` will boot each from its disk", strings.Join(lost, ", ")))
	}
	return errors.Join(err, s.Cgroup().Remove())
}

// stopDriver is for a driver whose Nomad client died without stopping it.
func (s *Stack) stopDriver() error {
	pid, err := s.VMs().ManagerPID()
	if pid == 0 {
		return err
	}
	driver, err := proc.Adopt(pid)
	if errors.Is(err, proc.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	driver.Signal(syscall.SIGKILL)
	<-driver.Done()
	return nil
}

// unmount leaves alone whatever the user mounted, the state directory included.
func (s *Stack) unmount() error {
	mounts, err := volume.MountsUnder(s.Root)
	errs := []error{err}
	_, noImage := os.Stat(string(s.VMs()) + ".img")
	for _, point := range mounts {
		if point == s.Root && s.aliased() || point == string(s.VMs()) && noImage == nil || strings.HasPrefix(point, s.shared("data", NomadClient)+"/") {
			errs = append(errs, volume.Unmount(point))
		}
	}
	if s.aliased() {
		if err := os.Remove(s.Root); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
