// Package jail starts a hypervisor that is confined from its first instruction.
package jail

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/netns"
	"github.com/yurt-sandbox/yurt/internal/proc"
)

// Command is a program to confine.
type Command struct {
	Argv []string
	// Files become descriptors 3 and up.
	Files []*os.File
	// Root, when set, becomes the program's whole file system, and the program
	// starts unprivileged. A program that does both for itself leaves it empty.
	Root string
	// ReadOnly lists the host's directories that appear within Root.
	ReadOnly []string
}

// Cell is where a command runs.
type Cell struct {
	UID     int
	Network *netns.Namespace
	Cgroup  cgroup.Group
	Console *os.File
}

// Start runs command in its own session and its own PID, IPC and UTS namespaces,
// with no environment. It outlives the caller.
func Start(command Command, cell Cell) (*proc.Process, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	attr := &syscall.ProcAttr{
		Dir: "/",
		Env: []string{},
		Sys: &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS},
	}
	for _, file := range append([]*os.File{null, cell.Console, cell.Console}, command.Files...) {
		attr.Files = append(attr.Files, file.Fd())
	}

	// The child inherits all of this from the thread that forks it.
	var pid int
	err = cell.Network.Do(func() error {
		done, err := cell.Cgroup.Enclose(attr.Sys)
		if err != nil {
			return fmt.Errorf("enter the cgroup: %w", err)
		}
		defer done()
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return err
		}
		if command.Root != "" {
			attr.Sys.Credential = &syscall.Credential{Uid: uint32(cell.UID), Gid: uint32(cell.UID)}
			if err := pivot(command.Root, command.ReadOnly); err != nil {
				return fmt.Errorf("change root: %w", err)
			}
		}
		pid, err = syscall.ForkExec(command.Argv[0], command.Argv, attr)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", filepath.Base(command.Argv[0]), err)
	}
	// A core dump would write a guest's memory to the host's disk.
	_ = unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	return proc.Adopt(pid)
}

func pivot(root string, readOnly []string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := bind(root, root, unix.MS_NOEXEC); err != nil {
		return err
	}
	for _, dir := range readOnly {
		target := filepath.Join(root, dir)
		if err := os.MkdirAll(target, 0o755); err != nil {
			return err
		}
		if err := bind(dir, target, unix.MS_RDONLY); err != nil {
			return err
		}
	}
	if err := unix.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	return unix.Unmount(".", unix.MNT_DETACH)
}

func bind(source, target string, flags uintptr) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("bind %s: %w", source, err)
	}
	return unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV|flags, "")
}
