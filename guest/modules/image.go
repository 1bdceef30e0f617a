// Package modules loads the kernel's modules on demand, with nothing from the root disk.
package modules

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Device holds what belongs at /lib/modules/RELEASE, as squashfs.
const Device = "/dev/vda2"

// An image is Device, mounted nowhere, so that nothing which the workload mounts or
// removes can hide it.
type image struct{ root int }

func openImage() (_ image, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("mount the modules in %s: %w", Device, err)
		}
	}()
	config, err := unix.Fsopen("squashfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return image{}, err
	}
	defer unix.Close(config)
	if err := unix.FsconfigSetString(config, "source", Device); err != nil {
		return image{}, err
	}
	if err := unix.FsconfigSetFlag(config, "ro"); err != nil {
		return image{}, err
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return image{}, err
	}
	root, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	return image{root}, err
}

func (i image) close() { _ = unix.Close(i.root) }

func (i image) open(name string) (*os.File, error) {
	fd, err := unix.Openat(i.root, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (i image) read(name string) (string, error) {
	file, err := i.open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	return string(text), err
}
