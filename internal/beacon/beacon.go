// Package beacon lets goroutines wait for a change, or for time to pass.
package beacon

import (
	"context"
	"sync"
	"time"
)

// Beacon wakes everyone who waits on it. The zero value is ready.
type Beacon struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Flash closes. Call it before looking at
// the state that it guards, or a change in between is missed.
func (b *Beacon) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Flash announces a change.
func (b *Beacon) Flash() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Wait returns when changed is closed or limit has passed, and reports false if
// ctx ended first.
func Wait(ctx context.Context, changed <-chan struct{}, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-changed:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool { return Wait(ctx, nil, d) }
