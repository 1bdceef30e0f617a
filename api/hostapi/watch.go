package hostapi

import (
	"context"
	"net/http"
	"time"
)

// Watcher is a host's service or its gateway, which the leader leaves alone until it has changed.
type Watcher interface {
	// Watch returns the service's marks once they differ from those known, or soon after the wait.
	Watch(ctx context.Context, watch Watch) (Marks, error)
}

// Watch waits for a change.
type Watch struct {
	// Known is zero for a caller that knows none.
	Known Marks         `json:"known"`
	Wait  time.Duration `json:"wait"`
}

// Marks stand for what a service would answer. Each number changes when its answer may
// have, and is 0 for a call that the service does not serve.
type Marks struct {
	Inventory uint64 `json:"inventory,omitempty"`
	Snapshots uint64 `json:"snapshots,omitempty"`
	Policies  uint64 `json:"policies,omitempty"`
	// Audit is set while events wait.
	Audit bool `json:"audit,omitempty"`
}

const watchPath = "/v1/watch"

// RouteWatcher serves watcher on mux.
func RouteWatcher(mux *http.ServeMux, watcher Watcher) {
	mux.Handle("POST "+watchPath, handle(watcher.Watch))
}

// Watch implements Watcher.
func (c Client) Watch(ctx context.Context, watch Watch) (Marks, error) {
	return call[Marks](ctx, c, watchPath, watch)
}
