// Package cgroup limits and accounts for a hypervisor, on cgroup v1 or v2.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	root          = "/sys/fs/cgroup"
	periodMicros  = 100_000
	removeTimeout = 10 * time.Second
)

// On most v1 hosts the first two are links to one hierarchy.
var v1Controllers = []string{"cpu", "cpuacct", "memory", "pids"}

// Limits bound everything in a group.
type Limits struct {
	MemoryBytes int64
	// CPUPercent is 100 for one whole core.
	CPUPercent int
	Tasks      int
}

// Group is a path below the root of each hierarchy. It need not exist.
type Group string

// Version is 2 on a unified hierarchy, and 1 on a legacy or hybrid one.
func Version() int {
	var stat unix.Statfs_t
	if unix.Statfs(root, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC {
		return 2
	}
	return 1
}

// Available reports whether the host has every controller that Create uses.
func Available() bool {
	if Version() == 2 {
		listed, _ := os.ReadFile(filepath.Join(root, "cgroup.controllers"))
		have := strings.Fields(string(listed))
		return slices.Contains(have, "cpu") && slices.Contains(have, "memory") && slices.Contains(have, "pids")
	}
	return !slices.ContainsFunc(Group("").dirs(), func(dir string) bool { return unix.Access(filepath.Join(dir, "tasks"), unix.F_OK) != nil })
}

// Child names a group within g.
func (g Group) Child(name string) Group { return Group(filepath.Join(string(g), name)) }

func (g Group) dir(controller string) string {
	if Version() == 2 {
		controller = ""
	}
	return filepath.Join(root, controller, string(g))
}

func (g Group) dirs() []string {
	if Version() == 2 {
		return []string{g.dir("")}
	}
	var dirs []string
	for _, controller := range v1Controllers {
		dirs = append(dirs, g.dir(controller))
	}
	return dirs
}

type setting struct {
	file     string
	value    any
	optional bool
}

// Create makes the group and sets its limits. Swap is shut off where the kernel
// accounts for it, so that a guest's memory never reaches the host's disk.
func (g Group) Create(limits Limits) error {
	quota := limits.CPUPercent * periodMicros / 100
	settings := []setting{
		{file: "memory.limit_in_bytes", value: limits.MemoryBytes},
		{file: "memory.swappiness", value: 0, optional: true},
		{file: "cpu.cfs_period_us", value: periodMicros},
		{file: "cpu.cfs_quota_us", value: quota},
		{file: "pids.max", value: limits.Tasks},
	}
	for _, dir := range g.dirs() {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return fmt.Errorf("make cgroup: %w", err)
		}
	}
	if Version() == 2 {
		settings = []setting{
			{file: "memory.max", value: limits.MemoryBytes},
			{file: "memory.swap.max", value: 0, optional: true},
			{file: "cpu.max", value: fmt.Sprint(quota, " ", periodMicros)},
			{file: "pids.max", value: limits.Tasks},
		}
		ancestor := root
		for name := range strings.SplitSeq(string(g), "/") {
			if err := write(filepath.Join(ancestor, "cgroup.subtree_control"), "+cpu +memory +pids"); err != nil {
				return fmt.Errorf("enable cgroup controllers: %w", err)
			}
			ancestor = filepath.Join(ancestor, name)
		}
	}
	for _, s := range settings {
		if err := write(g.file(s.file), s.value); err != nil && !s.optional {
			return fmt.Errorf("set cgroup limit: %w", err)
		}
	}
	return nil
}

func (g Group) file(name string) string {
	controller, _, _ := strings.Cut(name, ".")
	return filepath.Join(g.dir(controller), name)
}

// Enclose makes the calling thread's next child start life inside the group, so
// that it never runs unlimited. The thread must be a throwaway. Call done after
// the fork.
func (g Group) Enclose(attr *syscall.SysProcAttr) (done func(), err error) {
	if Version() == 2 {
		dir, err := os.Open(g.dir(""))
		if err != nil {
			return nil, err
		}
		attr.UseCgroupFD, attr.CgroupFD = true, int(dir.Fd())
		return func() { _ = dir.Close() }, nil
	}
	for _, dir := range g.dirs() {
		// v1 moves single threads, and 0 means the caller.
		if err := write(filepath.Join(dir, "tasks"), 0); err != nil {
			return nil, err
		}
	}
	return func() {}, nil
}

// Remove kills whatever is in the group or below it, and removes them all.
func (g Group) Remove() error {
	var errs []error
	for _, dir := range g.dirs() {
		errs = append(errs, remove(dir))
	}
	return errors.Join(errs...)
}

func remove(dir string) error {
	deadline := time.Now().Add(removeTimeout)
	for {
		err := syscall.Rmdir(dir)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if !errors.Is(err, syscall.EBUSY) || time.Now().After(deadline) {
			return fmt.Errorf("remove cgroup %s: %w", dir, err)
		}
		killMembers(dir)
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.IsDir() {
				_ = remove(filepath.Join(dir, entry.Name()))
			}
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func killMembers(dir string) {
	members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	for field := range strings.FieldsSeq(string(members)) {
		// On v1 the thread that forked the VM may not have left yet.
		if pid, _ := strconv.Atoi(field); pid > 0 && pid != os.Getpid() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func write(path string, value any) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(file, value)
	return errors.Join(err, file.Close())
}
