package process

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	// maxWorkloadTasks is below the kernel's 32768 process ids.
	maxWorkloadTasks = 30_000
	// reserveBytes is kept from the workload for the agent and the kernel.
	reserveBytes = 24 << 20
)

// confineWorkload makes the cgroup that limits and freezes all that the agent starts. To those
// processes it is the root, so the cgroups that a container runtime makes are within it too.
func confineWorkload() (cgroupDir, error) {
	memory, tasks, err := workloadLimits()
	if err != nil {
		return 0, err
	}
	if err := mountCgroups(); err != nil {
		return 0, err
	}
	fd, err := unix.Open(cgroupMount, directoryFlags, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	root := cgroupDir(fd)
	// Those that Docker's options need.
	if err := root.write("cgroup.subtree_control", "+cpu +cpuset +io +memory +pids"); err != nil {
		return 0, err
	}
	workload, err := root.makeChild("workload")
	if err != nil {
		return 0, err
	}
	if err := showAsRoot(workload, root); err != nil {
		return 0, err
	}
	// The weight lets the agent kill a workload that wants every cycle.
	for file, value := range map[string]any{"cpu.weight": 25, "memory.max": memory, "pids.max": tasks, "cgroup.subtree_control": "+cpu +memory"} {
		if err := workload.write(file, fmt.Sprint(value)); err != nil {
			return 0, err
		}
	}
	// No kill frees what is in there, so a full one must leave room for the command that empties it.
	if err := unix.Mount("", "/dev/shm", "", unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprint("size=", memory/2)); err != nil {
		return 0, fmt.Errorf("limit /dev/shm: %w", err)
	}
	// Left alone, the collector lets the heap grow to twice the output that is kept.
	debug.SetMemoryLimit(int64(memoryBytes() / 3))
	// A thread that starts a command keeps its processor until the exec, which a
	// workload that is short of memory can make slow.
	runtime.GOMAXPROCS(max(2, runtime.NumCPU()))
	return workload, endThrashing(workload, memory)
}

func mountCgroups() error {
	return os.NewSyscallError("mount "+cgroupMount, unix.Mount("cgroup2", cgroupMount, "cgroup2", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""))
}

// showAsRoot gives the agent, and so its children, a cgroup namespace. That begins at
// its maker's cgroup, so the agent steps into the workload's and out again.
func showAsRoot(workload, root cgroupDir) error {
	if err := workload.write("cgroup.procs", "1"); err != nil {
		return err
	}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP, 0, 0); errno != 0 {
		return fmt.Errorf("make a cgroup namespace: %w", errno)
	}
	if err := root.write("cgroup.procs", "1"); err != nil {
		return err
	}
	if err := unix.Unmount(cgroupMount, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount %s: %w", cgroupMount, err)
	}
	return mountCgroups()
}

func workloadLimits() (memory uint64, tasks int, err error) {
	text, err := os.ReadFile("/proc/sys/kernel/threads-max")
	if err != nil {
		return 0, 0, err
	}
	threads, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return 0, 0, err
	}
	var system syscall.Sysinfo_t
	if err := syscall.Sysinfo(&system); err != nil {
		return 0, 0, err
	}
	available := (system.Freeram + system.Bufferram) * uint64(system.Unit)
	// In a large guest the kernel keeps more for itself than the reserve, and counts that as free.
	text, _ = os.ReadFile("/proc/meminfo")
	if _, rest, found := bytes.Cut(text, []byte("MemAvailable:")); found {
		if kib, err := strconv.ParseUint(string(bytes.Fields(rest)[0]), 10, 64); err == nil {
			available = min(available, kib<<10)
		}
	}
	// Go dies when it cannot start a thread, so a fork bomb must leave it some.
	return available - min(reserveBytes, available/4), min(threads*3/4, maxWorkloadTasks), nil
}
