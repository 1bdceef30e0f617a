package fleettest

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// watched is what a host's service and its gateway have in common.
type watched struct {
	// Asked counts the calls for a listing.
	Asked atomic.Int64
	// Down has it hang up on every call.
	Down atomic.Bool

	mu      sync.Mutex
	marks   hostapi.Marks
	changed beacon.Beacon
}

func (w *watched) unlessDown(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if w.Down.Load() {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(reply, request)
	})
}

func (w *watched) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.changed.Flash()
}

// Watch implements hostapi.Watcher.
func (w *watched) Watch(ctx context.Context, watch hostapi.Watch) (hostapi.Marks, error) {
	for deadline := time.Now().Add(watch.Wait); ; {
		w.mu.Lock()
		marks, changed := w.marks, w.changed.Next()
		w.mu.Unlock()
		if marks != watch.Known || time.Until(deadline) <= 0 || !beacon.Wait(ctx, changed, time.Until(deadline)) {
			return marks, ctx.Err()
		}
	}
}
