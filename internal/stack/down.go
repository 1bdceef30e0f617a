package stack

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/yurt-sandbox/yurt/internal/proc"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

// Down stops every process and VM of the stack, and undoes its mounts. Its data
// stays. It carries on past errors.
func (s *Stack) Down(ctx context.Context) error {
	if err := requireRoot(); err != nil {
		return err
	}
	lock, err := lockDir(ctx, s.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()

	errs := []error{s.dirs().Stop(Supervisor)}
	for _, name := range slices.Backward(services) {
		errs = append(errs, s.dirs().Stop(name))
		if name == NomadClient {
			errs = append(errs, s.stopDriver(), s.Cgroup().Remove())
		}
	}
	return errors.Join(append(errs, s.unmount())...)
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
