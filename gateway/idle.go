package gateway

import (
	"context"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// activity follows the calls to one guest, and the connections to its ports.
type activity struct {
	mu    sync.Mutex
	open  int
	ended time.Time
}

func (a *activity) begin() (end func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open++
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.open, a.ended = a.open-1, time.Now()
	}
}

func (a *activity) idle() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.open > 0 {
		return 0
	}
	return time.Since(a.ended)
}

func (p *policies) Idle(_ context.Context, sandboxes []hostapi.Sandbox) (hostapi.Idleness, error) {
	idleness := hostapi.Idleness{}
	for _, sandbox := range sandboxes {
		idle := time.Since(p.guests.started)
		if known, ok := p.guests.known.Load(sandbox); ok {
			idle = min(idle, known.(*guest).calls.idle())
		}
		if known, ok := p.known.Load(sandbox.ID); ok {
			n := known.(*network)
			if n.mu.Lock(); n.egress != nil {
				idle = min(idle, n.egress.Idle())
			}
			n.mu.Unlock()
		}
		idleness[sandbox.ID] = idle
	}
	return idleness, nil
}
