package slot

import (
	"context"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

const (
	// busyPercent of one core is some ten times what an idle guest uses under emulation.
	busyPercent = 5
	// shortestSample keeps a blip from counting as work.
	shortestSample = time.Second
	// maxExcused is what one answer can cost an emulated guest that has not given one before.
	maxExcused = 100 * time.Millisecond
)

// load follows a VM's use of CPU.
type load struct {
	mu            sync.Mutex
	used, excused time.Duration
	at, busyAt    time.Time
	percent       float64

	report report
}

// sampleCPU returns how long the slot is known to have been idle, and the share of a core
// that it used between the last two samples.
func (s *Slot) sampleCPU() (idle time.Duration, percent float64) {
	l := &s.load
	l.mu.Lock()
	defer l.mu.Unlock()
	if elapsed := time.Since(l.at); elapsed >= shortestSample {
		used, now := s.Cgroup().Usage().CPU, time.Now()
		l.percent = 100 * float64(used-l.used) / float64(elapsed)
		if l.at.IsZero() || used < l.used {
			// The first sample of this VM.
			l.busyAt, l.percent = now, 100*float64(used)/float64(max(now.Sub(s.StartedAt), shortestSample))
		} else if used-l.used-l.excused > elapsed/100*busyPercent {
			l.busyAt = now
		}
		l.used, l.excused, l.at = used, 0, now
	}
	return l.at.Sub(l.busyAt), l.percent
}

// excuseCPU keeps what the VM uses until done from counting as work.
func (s *Slot) excuseCPU() (done func()) {
	l := &s.load
	before := s.Cgroup().Usage().CPU
	l.mu.Lock()
	// The most that it can come to, for a sample that is taken meanwhile.
	l.excused += maxExcused
	at := l.at
	l.mu.Unlock()
	return func() {
		spent := min(max(0, s.Cgroup().Usage().CPU-before), maxExcused)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.at.Equal(at) {
			l.excused -= maxExcused
		}
		l.excused += spent
	}
}

// SampleCPU should be called about twice a minute, so that a spell of work is not
// averaged away over the hours between two calls of Idle.
func (m *Manager) SampleCPU() {
	for _, s := range m.All() {
		if s.Sandbox().ID != "" && s.Exit() == nil {
			s.sampleCPU()
		}
	}
}

// Idle implements hostapi.Slots.
func (m *Manager) Idle(_ context.Context, sandboxes []hostapi.Sandbox) (hostapi.Idleness, error) {
	idleness := hostapi.Idleness{}
	for _, sandbox := range sandboxes {
		if s, err := m.living(sandbox); err == nil {
			idleness[sandbox.ID], _ = s.sampleCPU()
		}
	}
	return idleness, nil
}
