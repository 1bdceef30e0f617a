package process

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// Usage measures the workload against its limits. It takes no lock, so that it answers
// while a command is slow to start.
func (t *Table) Usage() (agent.Usage, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs("/", &disk); err != nil {
		return agent.Usage{}, os.NewSyscallError("measure the root disk", err)
	}
	workload, used := t.cgroups.workload, disk.Blocks-disk.Bfree
	// The kernel gives these back before it kills anything.
	cached := workload.counter("memory.stat", "active_file", "inactive_file", "slab_reclaimable")
	return agent.Usage{
		MemoryBytes:      max(workload.counter("memory.current"), cached) - cached,
		CacheBytes:       cached,
		MemoryLimitBytes: workload.counter("memory.max"),
		DiskBytes:        used * uint64(disk.Bsize),
		DiskLimitBytes:   (used + disk.Bavail) * uint64(disk.Bsize),
		Tasks:            workload.counter("pids.current"),
		TaskLimit:        workload.counter("pids.max"),
		OOMKills:         workload.counter("memory.events", "oom_kill"),
	}, nil
}
