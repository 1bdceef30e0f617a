// Package volume provides a directory whose files can be reflinked.
package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/setup"
)

// MinimumMB holds the base template, its snapshot and a few sandboxes.
const MinimumMB = 2048

// Discards give deleted sandboxes' space back to whatever is underneath.
const mountOptions = "noatime,discard=async"

// Ensure makes dir able to reflink. Where its file system cannot, it mounts a
// sparse btrfs image there, kept as dir.img and as large as maxMB or the free space.
func Ensure(ctx context.Context, dir string, maxMB int64) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if mounted, err := IsMountPoint(dir); mounted || err != nil {
		return err
	}
	image := dir + ".img"
	if _, err := os.Stat(image); errors.Is(err, fs.ErrNotExist) {
		if clones, err := disk.CanClone(dir); clones || err != nil {
			return err
		}
		if err := format(ctx, image, maxMB); err != nil {
			return err
		}
	}
	if _, err := run(ctx, "mount", "-t", "btrfs", "-o", "loop,"+mountOptions, image, dir); err != nil {
		return fmt.Errorf("%w; the kernel needs btrfs and loop devices, or put the state directory on XFS", err)
	}
	return os.Chmod(dir, 0o700)
}

func format(ctx context.Context, image string, maxMB int64) error {
	free, err := disk.FreeMB(filepath.Dir(image))
	if err != nil {
		return err
	}
	if free < MinimumMB {
		return fmt.Errorf("the disk is too full: %s has %d MiB free, and sandboxes need at least %d", filepath.Dir(image), free, MinimumMB)
	}
	return atomicfile.Fill(image, atomicfile.Options{Mode: 0o600}, func(file *os.File) error {
		if err := file.Truncate(min(free, maxMB) << 20); err != nil {
			return err
		}
		_, err := run(ctx, "mkfs.btrfs", "--quiet", "--metadata", "single", file.Name())
		return err
	})
}

func run(ctx context.Context, program string, args ...string) (string, error) {
	path, err := setup.Find(program)
	if err != nil {
		return "", err
	}
	output, err := exec.CommandContext(ctx, path, args...).CombinedOutput()
	text := strings.TrimSpace(string(output))
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, text)
	}
	return text, nil
}

// IsMountPoint reports whether something is mounted at path.
func IsMountPoint(path string) (bool, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false, err
	}
	mounts, err := MountsUnder(path)
	return slices.Contains(mounts, path), err
}

// MountsUnder lists the mount points at or below dir, deepest first.
func MountsUnder(dir string) ([]string, error) {
	table, err := os.ReadFile("/proc/thread-self/mountinfo")
	if err != nil {
		return nil, err
	}
	var mounts []string
	for line := range strings.Lines(string(table)) {
		// The kernel writes spaces and the like as octal escapes.
		point, err := strconv.Unquote(`"` + strings.ReplaceAll(strings.Fields(line)[4], `"`, `\"`) + `"`)
		if err == nil && strings.HasPrefix(point+"/", dir+"/") {
			mounts = append(mounts, point)
		}
	}
	slices.Sort(mounts)
	slices.Reverse(mounts)
	return mounts, nil
}

// Unmount waits briefly for files that dying processes still hold.
func Unmount(point string) error {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		err := unix.Unmount(point, 0)
		if err == nil || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return fmt.Errorf("unmount %s: %w", point, err)
		}
	}
}
