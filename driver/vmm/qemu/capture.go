package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

// capturedArgs make QEMU read a stream that has only devices' state.
var capturedArgs = []string{"-global", "migration.send-configuration=off", "-machine", "suppress-vmdesc=on"}

func (v *vm) Capture(ctx context.Context, pid int, dir string) error {
	if err := v.saveDevices(ctx, filepath.Join(dir, vmm.StateFile)); err != nil {
		return fmt.Errorf("save the devices' state: %w", err)
	}
	mapped, memory := filepath.Join(jailRoot(v.dir), vmm.MemoryFile), filepath.Join(dir, vmm.MemoryFile)
	if err := disk.Clone(mapped, memory); err != nil {
		return err
	}
	if err := copyChangedPages(ctx, pid, mapped, memory); err != nil {
		return fmt.Errorf("save the memory: %w", err)
	}
	return os.Chmod(memory, memoryMode)
}

// saveDevices uses the one command that leaves memory out whether or not it is
// shared. Despite its name, it needs no Xen.
func (v *vm) saveDevices(ctx context.Context, path string) error {
	// It wants a real file. One in memory counts against its cgroup, and leaves it no
	// way into the snapshot.
	fd, err := unix.MemfdCreate("state", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	ours := os.NewFile(uintptr(fd), "state")
	defer ours.Close()
	theirs, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", fd), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	var added struct {
		Set int `json:"fdset-id"`
	}
	if err := errors.Join(v.monitor.run(ctx, command{Name: "add-fd", file: theirs}, &added), theirs.Close()); err != nil {
		return err
	}
	err = v.monitor.run(ctx, command{Name: "xen-save-devices-state", Arguments: object{"filename": fmt.Sprint("/dev/fdset/", added.Set), "live": false}}, nil)
	_ = v.monitor.run(ctx, command{Name: "remove-fd", Arguments: object{"fdset-id": added.Set}}, nil)
	if err != nil {
		return err
	}
	state, err := io.ReadAll(io.LimitReader(ours, vmm.MaxStateBytes))
	if err != nil {
		return err
	}
	return os.WriteFile(path, state, 0o644)
}
