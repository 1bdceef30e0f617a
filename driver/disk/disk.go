// Package disk clones disk images and keeps watch on the space that they share.
package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
)

// ReserveMB is kept free for the sandboxes that are already running.
const ReserveMB = 256

// Clone makes a new file at target, which shares source's blocks until either is written.
func Clone(source, target string) error { return clone(source, target, os.O_CREATE|os.O_EXCL) }

// Fill is Clone for a target that exists, is empty, and may be open elsewhere.
func Fill(source, target string) error { return clone(source, target, 0) }

func clone(source, target string, flags int) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(target, os.O_WRONLY|flags, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(CloneFile(to, from), to.Close()); err != nil {
		if flags&os.O_CREATE != 0 {
			_ = os.Remove(target)
		}
		return fmt.Errorf("clone %s: %w", source, err)
	}
	return nil
}

// CloneFile is Clone for open files.
func CloneFile(to, from *os.File) error { return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) }

// CanClone reports whether files in dir can be cloned.
func CanClone(dir string) (bool, error) {
	probe, err := os.MkdirTemp(dir, ".probe-*")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(probe)
	if err := os.WriteFile(filepath.Join(probe, "a"), make([]byte, 4096), 0o600); err != nil {
		return false, err
	}
	err = Clone(filepath.Join(probe, "a"), filepath.Join(probe, "b"))
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EXDEV) || errors.Is(err, unix.ENOTTY) {
		return false, nil
	}
	return err == nil, err
}

// FreeMB is the room left in dir's file system.
func FreeMB(dir string) (int64, error) {
	stat, err := measure(dir)
	return int64(stat.Bavail) * stat.Bsize >> 20, err
}

// SizeMB is the whole of dir's file system.
func SizeMB(dir string) (int64, error) {
	stat, err := measure(dir)
	return int64(stat.Blocks) * stat.Bsize >> 20, err
}

func measure(dir string) (stat unix.Statfs_t, err error) {
	if err = unix.Statfs(dir, &stat); err != nil {
		err = fmt.Errorf("measure the space in %s: %w", dir, err)
	}
	return stat, err
}

// Require refuses unless each of dirs has neededMB free beyond the reserve.
func Require(neededMB int, dirs ...string) error {
	for _, dir := range dirs {
		free, err := FreeMB(dir)
		if err != nil {
			return err
		}
		if free < int64(neededMB+ReserveMB) {
			return api.Problemf(api.CodeDiskFull, "the host's disk is full: %d MiB are free and %d are needed; delete sandboxes or free some space",
				free, neededMB+ReserveMB)
		}
	}
	return nil
}

// Explain names a full disk when that is what err comes from.
func Explain(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return api.Problemf(api.CodeDiskFull, "the host's disk is full; delete sandboxes or free some space")
	}
	return err
}
