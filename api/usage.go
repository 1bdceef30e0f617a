package api

import (
	"context"
	"net/http"
	"time"
)

// SandboxUsage is what a sandbox is using of its size.
type SandboxUsage struct {
	State     State     `json:"state"`
	Resources Resources `json:"resources"`
	// Host is nil unless the sandbox has a VM.
	Host *HostUsage `json:"host,omitempty" doc:"Measured from outside the VM. Absent unless the sandbox has one."`
	// Guest is nil unless that VM runs and its agent answers.
	Guest *GuestUsage `json:"guest,omitempty" doc:"The guest's own word, which root inside can falsify. Absent unless the VM runs and answers."`
}

// HostUsage is measured from outside the VM, so nothing in the sandbox can falsify it.
type HostUsage struct {
	MeasuredAt  time.Time `json:"measured_at"`
	CPUSeconds  float64   `json:"cpu_seconds" doc:"Since this VM started. A wake from a suspend, a reboot and a rollback each start another."`
	CPUPercent  float64   `json:"cpu_percent" doc:"100 is one core. The average between the last two samples, which are 1 to 30 seconds apart."`
	MemoryBytes int64     `json:"memory_bytes" doc:"The host's memory that this VM shares with no other."`
	DiskBytes   int64     `json:"disk_bytes" doc:"The blocks of the root disk that hold data, those shared with its template included."`
	VolumeBytes int64     `json:"volume_bytes" doc:"The same for its volumes together."`
	Hardware    Hardware  `json:"hardware" doc:"The whole host's."`
}

// Hardware describes a host.
type Hardware struct {
	Processor string `json:"processor"`
	CPUs      int    `json:"cpus"`
}

// GuestUsage is what the guest says of its commands and containers. Root in a sandbox can falsify it.
type GuestUsage struct {
	MeasuredAt       time.Time `json:"measured_at"`
	MemoryBytes      int64     `json:"memory_bytes" doc:"Without caches that the kernel can drop."`
	CacheBytes       int64     `json:"cache_bytes" doc:"Those caches."`
	MemoryLimitBytes int64     `json:"memory_limit_bytes" doc:"Where the kernel starts to kill."`
	DiskBytes        int64     `json:"disk_bytes" doc:"Used on the root disk."`
	DiskLimitBytes   int64     `json:"disk_limit_bytes"`
	Tasks            int64     `json:"tasks" doc:"Processes and threads."`
	TaskLimit        int64     `json:"task_limit"`
	OOMKills         int64     `json:"oom_kills" doc:"Processes killed for want of memory since the guest booted."`
}

// SandboxUsage reads a sandbox's use of CPU, memory and disk. It neither wakes the sandbox nor keeps it from being idle.
func (c *Client) SandboxUsage(ctx context.Context, id string) (SandboxUsage, error) {
	return call[SandboxUsage](ctx, c, http.MethodGet, sandboxPath(id)+"/usage", nil)
}
