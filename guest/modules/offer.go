package modules

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Offer makes the kernel load modules as they are needed. It loads none.
func Offer() error {
	if err := os.Mkdir(filepath.Dir(Program), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(Program, nil, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("/proc/self/exe", Program, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount %s: %w", Program, err)
	}
	if err := os.WriteFile("/proc/sys/kernel/modprobe", []byte(Program), 0); err != nil {
		return err
	}
	from, err := openImage()
	if err != nil {
		return err
	}
	defer from.close()
	// Only the image's own tools need this, so a full disk is no reason not to boot.
	_ = from.showInLib()
	return from.makeDevices()
}

// makeDevices makes the nodes that load a module when they are opened, as udev would.
func (i image) makeDevices() error {
	list, err := i.read("modules.devname")
	if err != nil {
		return err
	}
	for line := range strings.Lines(list) {
		var module, name string
		var major, minor uint32
		if _, err := fmt.Sscanf(line, "%s %s c%d:%d", &module, &name, &major, &minor); err != nil {
			continue
		}
		path, mode := "/dev/"+name, os.FileMode(0o600)
		if name == "fuse" || name == "net/tun" {
			mode = 0o666
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(major, minor))); err != nil {
			return fmt.Errorf("make %s: %w", path, err)
		}
		if err := os.Chmod(path, mode); err != nil {
			return err
		}
	}
	return nil
}

// showInLib mounts the image where kmod looks. It makes no /lib, since an image that is
// yet to be unpacked on the disk may have a link there.
func (i image) showInLib() error {
	const parent = "/lib/modules"
	var kernel unix.Utsname
	if err := unix.Uname(&kernel); err != nil {
		return err
	}
	if err := os.Mkdir(parent, 0o755); err != nil && !os.IsExist(err) {
		return err
	}
	// Earlier kernels have left their mount points, and only an empty folder is removed.
	earlier, _ := os.ReadDir(parent)
	for _, entry := range earlier {
		_ = unix.Rmdir(filepath.Join(parent, entry.Name()))
	}
	target := filepath.Join(parent, unix.ByteSliceToString(kernel.Release[:]))
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return unix.MoveMount(i.root, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
