package testenv

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CPUOf is the processor time that a process has used, or 0 if it is not running. It
// reads the clock that clock_getcpuclockid(3) gives, since /proc counts in whole ticks.
func CPUOf(pid int) time.Duration {
	const scheduledTime = 2
	var used unix.Timespec
	if pid == 0 || unix.ClockGettime(int32(^pid<<3|scheduledTime), &used) != nil {
		return 0
	}
	return time.Duration(used.Nano())
}

// CPUOfFamily is CPUOf a process and its children, living or not.
func CPUOfFamily(pid int) time.Duration {
	// These count from the third field of proc_pid_stat(5), which follows the name.
	const parent, reapedUser, reapedSystem, tick = 1, 13, 14, 10 * time.Millisecond
	used := CPUOf(pid)
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
		switch self, _ := strconv.Atoi(filepath.Base(filepath.Dir(path))); {
		case len(fields) == 0:
		case fields[parent] == strconv.Itoa(pid):
			used += CPUOf(self)
		case self == pid:
			for _, field := range []int{reapedUser, reapedSystem} {
				ticks, _ := strconv.Atoi(fields[field])
				used += time.Duration(ticks) * tick
			}
		}
	}
	return used
}
