package cgroup

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// Usage is what a group has consumed. A group that is gone reads as zero.
type Usage struct {
	CPU         time.Duration
	MemoryBytes uint64
	// AnonymousBytes leaves out page cache, which other VMs may share.
	AnonymousBytes uint64
}

// Usage reads the group's counters.
func (g Group) Usage() Usage {
	if Version() == 2 {
		return Usage{
			CPU:            time.Duration(g.counter("cpu.stat", "usage_usec")) * time.Microsecond,
			MemoryBytes:    g.counter("memory.current", ""),
			AnonymousBytes: g.counter("memory.stat", "anon"),
		}
	}
	return Usage{
		CPU:            time.Duration(g.counter("cpuacct.usage", "")),
		MemoryBytes:    g.counter("memory.usage_in_bytes", ""),
		AnonymousBytes: g.counter("memory.stat", "rss"),
	}
}

// OOMKilled reports whether the kernel has killed a member for want of memory.
func (g Group) OOMKilled() bool {
	if Version() == 2 {
		return g.counter("memory.events", "oom_kill") > 0
	}
	return g.counter("memory.oom_control", "oom_kill") > 0
}

// counter reads the line that starts with key, or a file of one number.
func (g Group) counter(file, key string) uint64 {
	text, _ := os.ReadFile(g.file(file))
	if key != "" {
		key += " "
	}
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, key); ok {
			n, _ := strconv.ParseUint(strings.TrimSpace(value), 10, 64)
			return n
		}
	}
	return 0
}
