package gateway

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// lease implements hostapi.Leaser. Once it has lapsed, this host's sandboxes may be running elsewhere.
type lease struct {
	process string
	began   time.Time
	// lapsed closes every network, and is done before any renewal takes effect.
	lapsed func()

	mu    sync.Mutex
	until time.Duration
	// timer is nil while the lease is not held.
	timer *time.Timer
}

func newLease(lapsed func()) *lease {
	return &lease{process: rand.Text(), began: time.Now(), lapsed: lapsed}
}

func (l *lease) Renew(_ context.Context, renewal hostapi.Renewal) (hostapi.Lease, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if renewal.End {
		l.until, renewal.For = 0, 0
	}
	// The timer may be late, as in a process that was frozen.
	l.settle()
	now := time.Since(l.began)
	if until := renewal.From.Elapsed + renewal.For; renewal.From.Process == l.process && until > max(l.until, now) {
		if l.timer != nil {
			l.timer.Stop()
		}
		l.until, l.timer = until, time.AfterFunc(until-now, func() { l.held() })
		leaseEnds.Store(new(l.began.Add(until)))
	}
	return hostapi.Lease{Held: l.timer != nil, Now: hostapi.Instant{Process: l.process, Elapsed: now}}, nil
}

func (l *lease) held() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settle()
	return l.timer != nil
}

func (l *lease) settle() {
	if l.timer != nil && time.Since(l.began) >= l.until {
		l.timer.Stop()
		l.timer = nil
		leaseEnds.Store(nil)
		l.lapsed()
	}
}
