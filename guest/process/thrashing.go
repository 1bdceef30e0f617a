package process

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// stallTrigger fires once for each second of which 30% went on nothing but finding memory.
	stallTrigger = "full 300000 1000000\x00"
	// thrashLimit is how many such seconds in a row are too many.
	thrashLimit = 10
	// stallGap, with no such second in it, ends a row.
	stallGap = 3 * time.Second
	// minRefaults is the pages that must have been read again since the last such second.
	minRefaults = 64
	// maxStarvedCache tells thrashing from heavy use of the disk, which stalls with a large cache.
	maxStarvedCache = 32 << 20
)

// endThrashing has the kernel kill a process when the workload only trades its programs'
// pages for each other. The kernel counts that as progress, and would let it go on for ever.
func endThrashing(workload cgroupDir, limit uint64) error {
	killer, err := os.OpenFile("/proc/sysrq-trigger", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	pressure, err := unix.Open("/proc/pressure/memory", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(pressure, []byte(stallTrigger))
	}
	if err != nil {
		return fmt.Errorf("watch the pressure on memory: %w", err)
	}
	go func() {
		for stalled, last, refaults := 0, time.Now(), uint64(0); ; {
			events := []unix.PollFd{{Fd: int32(pressure), Events: unix.POLLPRI}}
			if _, err := unix.Poll(events, -1); errors.Is(err, unix.EINTR) {
				continue
			} else if err != nil || events[0].Revents&unix.POLLERR != 0 {
				return
			}
			// One that only streams a file through a small cache stalls too, and reads no page twice.
			before := refaults
			if refaults = workload.counter("memory.stat", "workingset_refault_file"); refaults-before < minRefaults || time.Since(last) > stallGap || workload.counter("memory.stat", "active_file", "inactive_file") > min(limit/16, maxStarvedCache) {
				stalled = 0
			}
			if stalled, last = stalled+1, time.Now(); stalled == thrashLimit {
				// The kernel picks its usual victim, and records the kill as its own.
				_, _ = killer.WriteString("f")
				stalled = 0
			}
		}
	}()
	return nil
}
