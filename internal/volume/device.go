package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// devicePatience is for a cloud's disk, which can appear some time into the boot.
var devicePatience = time.Minute

// EnsureDevice mounts a block device at dir as btrfs, and formats it first if it is
// blank. It refuses a device that holds anything else, and to hide what dir holds.
func EnsureDevice(ctx context.Context, dir, device string) error {
	number, err := awaitDevice(ctx, device)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if mounted, err := IsMountPoint(dir); err != nil {
		return err
	} else if mounted {
		return requireMountOf(ctx, dir, device, number)
	}
	if entries, err := os.ReadDir(dir); err != nil {
		return err
	} else if len(entries) > 0 {
		return fmt.Errorf("%s holds files, which mounting %s there would hide; move them away", dir, device)
	}
	if _, err := os.Stat(dir + ".img"); err == nil {
		return fmt.Errorf("%s.img holds this host's VMs; to use %s instead, drain the host and delete it", dir, device)
	}

	// With no other flag, wipefs only lists.
	listed, err := run(ctx, "wipefs", "--noheadings", "--output", "TYPE", "--", device)
	if err != nil {
		return err
	}
	switch held := slices.Compact(strings.Fields(listed)); {
	case len(held) == 0:
		if _, err := run(ctx, "mkfs.btrfs", "--quiet", "--label", "yurt-vms", "--", device); err != nil {
			return err
		}
	case !slices.Equal(held, []string{"btrfs"}):
		return fmt.Errorf("%s is neither blank nor btrfs: it holds %s; if that can go, erase it with `wipefs --all`", device, strings.Join(held, " and "))
	}
	if _, err := run(ctx, "mount", "-t", "btrfs", "-o", mountOptions, "--", device, dir); err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}

func awaitDevice(ctx context.Context, device string) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, devicePatience)
	defer cancel()
	for {
		number, err := deviceNumber(device)
		if !errors.Is(err, fs.ErrNotExist) || !beacon.Sleep(ctx, 100*time.Millisecond) {
			return number, err
		}
	}
}

func deviceNumber(device string) (uint64, error) {
	var stat unix.Stat_t
	if err := unix.Stat(device, &stat); err != nil {
		return 0, fmt.Errorf("find the device %s: %w", device, err)
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFBLK {
		return 0, fmt.Errorf("%s is not a block device", device)
	}
	return stat.Rdev, nil
}

func requireMountOf(ctx context.Context, dir, device string, number uint64) error {
	// The files of a btrfs do not have their device's number.
	source, err := run(ctx, "findmnt", "--noheadings", "--nofsroot", "--first-only", "--direction", "backward", "--output", "SOURCE", "--mountpoint", dir)
	if err != nil {
		return err
	}
	if found, err := deviceNumber(source); err != nil || found != number {
		return fmt.Errorf("%s is a mount of %s, and not of %s", dir, source, device)
	}
	return nil
}
