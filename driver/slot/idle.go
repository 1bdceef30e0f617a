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
)

// load follows a VM's use of CPU.
type load struct {
	mu         sync.Mutex
	used       time.Duration
	at, busyAt time.Time
}

// sampleCPU returns how long the slot is known to have been idle.
func (s *Slot) sampleCPU() time.Duration {
	l := &s.load
	l.mu.Lock()
	defer l.mu.Unlock()
	if elapsed := time.Since(l.at); elapsed >= shortestSample {
		used, now := s.Cgroup().Usage().CPU, time.Now()
		if l.at.IsZero() || used < l.used || used-l.used > elapsed/100*busyPercent {
			l.busyAt = now
		}
		l.used, l.at = used, now
	}
	return l.at.Sub(l.busyAt)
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
			idleness[sandbox.ID] = s.sampleCPU()
		}
	}
	return idleness, nil
}
