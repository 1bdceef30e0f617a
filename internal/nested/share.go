package nested

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/internal/setup"
)

// exportPoint is where virtiofsd, and nobody else, sees the tree that it serves.
// It only has to be a directory that every host has and virtiofsd does not need.
const exportPoint = "/sys"

// shareRoot starts virtiofsd on a read-only view of the host's files, and returns
// a vhost-user connection to it.
func shareRoot(ctx context.Context, log io.Writer) (conn *os.File, stop func(), err error) {
	virtiofsd, err := setup.Find("virtiofsd")
	if err != nil {
		return nil, nil, err
	}
	// It holds a descriptor for each file that the guest has seen. Go hands children
	// the login's low limit unless one is set.
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return nil, nil, err
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: files.Max, Max: files.Max}); err != nil {
		return nil, nil, err
	}
	listener, conn, err := connectedListener()
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()

	// Both QEMU's virtiofsd and its successor in Rust take these.
	cmd := exec.CommandContext(ctx, virtiofsd, "--fd=3", "-o", "source="+exportPoint, "-o", "cache=always")
	// An overlay cannot see into mounts beneath its lower layer, so the host's
	// must pass for plain directories. Only later versions need telling.
	const flatten = "--no-announce-submounts"
	if help, _ := exec.CommandContext(ctx, virtiofsd, "--help").Output(); bytes.Contains(help, []byte(flatten)) {
		cmd.Args = append(cmd.Args, flatten)
	}
	cmd.ExtraFiles = []*os.File{listener}
	cmd.Stdout, cmd.Stderr = log, log
	if stop, err = start(cmd, mountExport); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("start virtiofsd: %w", err), conn.Close())
	}
	return conn, stop, nil
}

// mountExport moves this thread to a mount namespace of its own, in which
// exportPoint holds a read-only copy of every mount but the kernel's.
func mountExport() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := unix.Mount("/", exportPoint, "", unix.MS_REC|unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("bind the root: %w", err)
	}
	for _, dir := range []string{"/dev", "/proc", "/run", "/sys"} {
		if err := unix.Mount("tmpfs", exportPoint+dir, "tmpfs", 0, "mode=755"); err != nil {
			return fmt.Errorf("hide %s: %w", dir, err)
		}
	}
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV}
	if err := unix.MountSetattr(unix.AT_FDCWD, exportPoint, unix.AT_RECURSIVE, readOnly); err != nil {
		return fmt.Errorf("make the root read-only: %w", err)
	}
	return nil
}

// connectedListener returns a listening socket, which is all that virtiofsd
// takes, and the only connection that it will ever get. Nothing stays on disk.
func connectedListener() (listener, conn *os.File, err error) {
	// Not in TMPDIR, which may be too long for a socket's path.
	dir, err := os.MkdirTemp("/run", "yurt-nested-")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(dir)
	addr := &net.UnixAddr{Net: "unix", Name: dir + "/socket"}
	l, err := net.ListenUnix("unix", addr)
	if err != nil {
		return nil, nil, err
	}
	defer l.Close()
	c, err := net.DialUnix("unix", nil, addr)
	if err != nil {
		return nil, nil, err
	}
	defer c.Close()
	if listener, err = l.File(); err != nil {
		return nil, nil, err
	}
	if conn, err = c.File(); err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	return listener, conn, nil
}
