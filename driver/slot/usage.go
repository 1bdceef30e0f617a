package slot

import (
	"context"
	"math"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

const (
	// reportLife is how long a guest's answer, or its silence, serves for every caller.
	reportLife    = 2 * time.Second
	reportTimeout = 3 * time.Second
)

var hardware = sync.OnceValue(func() api.Hardware { return api.Hardware{Processor: vmm.CPUInfo("model name"), CPUs: runtime.NumCPU()} })

// report is a guest's last word on its usage.
type report struct {
	mu    sync.Mutex
	usage *api.GuestUsage
	at    time.Time
}

// Usage implements hostapi.Slots. The driver asks the guest itself, since any call
// through the gateway counts as activity.
func (m *Manager) Usage(ctx context.Context, sandbox hostapi.Sandbox) (hostapi.Usage, error) {
	s, err := m.living(sandbox)
	if err != nil {
		return hostapi.Usage{}, err
	}
	guest := s.guestUsage(ctx)
	_, percent := s.sampleCPU()
	counted := s.Cgroup().Usage()
	host := api.HostUsage{
		MeasuredAt: time.Now().UTC(), CPUSeconds: counted.CPU.Round(time.Millisecond).Seconds(), CPUPercent: math.Round(percent*10) / 10,
		MemoryBytes: int64(counted.AnonymousBytes), DiskBytes: allocatedBytes(s.diskPath()), Hardware: hardware(),
	}
	for drive := range api.MaxVolumes {
		host.VolumeBytes += allocatedBytes(filepath.Join(s.Dir(), vmm.VolumeFile(drive)))
	}
	return hostapi.Usage{Host: host, Guest: guest}, nil
}

func allocatedBytes(path string) int64 {
	var file syscall.Stat_t
	_ = syscall.Stat(path, &file)
	return file.Blocks * 512
}

func (s *Slot) guestUsage(ctx context.Context) *api.GuestUsage {
	r := &s.load.report
	r.mu.Lock()
	defer r.mu.Unlock()
	s.manager.mu.Lock()
	stopped := s.rest.Stopped || s.rest.Paused
	s.manager.mu.Unlock()
	if stopped {
		return nil
	}
	if time.Since(r.at) < reportLife {
		return r.usage
	}
	// Other callers may be waiting for this answer.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTimeout)
	defer cancel()
	done := s.excuseCPU()
	said, err := s.machine().Agent.Usage(ctx)
	done()
	if r.usage, r.at = nil, time.Now(); err == nil {
		r.usage = &api.GuestUsage{
			MeasuredAt: r.at.UTC(), MemoryBytes: int64(said.MemoryBytes), MemoryLimitBytes: int64(said.MemoryLimitBytes),
			DiskBytes: int64(said.DiskBytes), DiskLimitBytes: int64(said.DiskLimitBytes),
			Tasks: int64(said.Tasks), TaskLimit: int64(said.TaskLimit), OOMKills: int64(said.OOMKills), CacheBytes: int64(said.CacheBytes),
		}
	}
	return r.usage
}
