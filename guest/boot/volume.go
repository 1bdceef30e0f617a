package boot

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// MountVolume mounts one of the drives that follow the root disk, unless that has been done.
func MountVolume(drive int, bytes int64, path string) error {
	name := fmt.Sprintf("vd%c", 'b'+drive)
	// The driver hears of the new size by an interrupt.
	if err := await(func() error {
		sectors, err := os.ReadFile("/sys/block/" + name + "/size")
		if err == nil && strings.TrimSpace(string(sectors)) != fmt.Sprint(bytes/512) {
			err = fmt.Errorf("%s never reached its size", name)
		}
		return err
	}); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	var device, there unix.Stat_t
	if unix.Stat("/dev/"+name, &device) == nil && unix.Stat(path, &there) == nil && there.Dev == device.Rdev {
		return nil
	}
	if err := mountDisk("/dev/"+name, path); err != nil {
		return fmt.Errorf("mount its file system: %w", err)
	}
	// Tools such as git want an empty folder. This fails if there is anything in it.
	_ = unix.Rmdir(filepath.Join(path, "lost+found"))
	return nil
}
