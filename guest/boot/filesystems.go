package boot

import (
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// EXT4_IOC_RESIZE_FS
	ext4Resize = 0x40086610
	hardened   = unix.MS_NOSUID | unix.MS_NODEV
)

type mount struct {
	kind, target string
	flags        uintptr
	options      string
}

func (m mount) apply() error {
	if err := os.MkdirAll(m.target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(m.kind, m.target, m.kind, m.flags, m.options); err != nil {
		return fmt.Errorf("%s: %w", m.target, err)
	}
	return nil
}

func mountDisk(device, path string) error {
	// Zeroing inode tables in the background would unshare the disk's blocks.
	return unix.Mount(device, path, "ext4", unix.MS_NOATIME, "noinit_itable")
}

func switchRoot() error {
	if err := os.Mkdir("/disk", 0o755); err != nil {
		return err
	}
	if err := mountDisk(rootDevice, "/disk"); err != nil {
		return err
	}
	if err := os.MkdirAll("/disk/dev", 0o755); err != nil {
		return err
	}
	if err := unix.Mount("/dev", "/disk/dev", "", unix.MS_MOVE, ""); err != nil {
		return err
	}
	if err := os.Chdir("/disk"); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return err
	}
	if err := unix.Chroot("."); err != nil {
		return err
	}
	return os.Chdir("/")
}

func mountKernelFilesystems() error {
	for _, m := range []mount{
		{"devpts", "/dev/pts", unix.MS_NOSUID | unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
		{"tmpfs", "/dev/shm", hardened, "mode=1777"},
		{"proc", "/proc", hardened | unix.MS_NOEXEC, ""},
		{"sysfs", "/sys", hardened | unix.MS_NOEXEC, ""},
	} {
		if err := m.apply(); err != nil {
			return err
		}
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		if err := os.Symlink("/proc/self/fd"+target, "/dev/"+name); err != nil {
			return err
		}
	}
	return nil
}

// makeFolders adds those that programs take for granted, and that an empty disk lacks.
func makeFolders() error {
	for path, mode := range map[string]os.FileMode{"/etc": 0o755, "/run": 0o755, "/tmp": os.ModeSticky | 0o777} {
		err := os.Mkdir(path, mode)
		if err == nil {
			err = os.Chmod(path, mode)
		}
		if err != nil && !os.IsExist(err) {
			return err
		}
	}
	return nil
}

// growRoot fills the device from inside, since the host never parses a disk.
func growRoot() error {
	device, err := os.Open(rootDevice)
	if err != nil {
		return err
	}
	defer device.Close()
	size, err := device.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	root, err := os.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	var stat unix.Statfs_t
	if err := unix.Fstatfs(int(root.Fd()), &stat); err != nil {
		return err
	}
	blocks := uint64(size / stat.Bsize)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, root.Fd(), ext4Resize, uintptr(unsafe.Pointer(&blocks))); errno != 0 {
		return errno
	}
	return nil
}
