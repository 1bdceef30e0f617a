package hostapi

import (
	"context"
	"net/http"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
)

// Admitter does Nomad's part for a machine in direct mode. The driver serves it beside
// Slots, and the host service passes it on.
type Admitter interface {
	// Admit begins to start a slot if there is memory for it. It keeps no queue, and may be repeated.
	Admit(ctx context.Context, order SlotOrder) (Admission, error)
	// Dismiss returns once a job's slot has ended and its memory is free. A sandbox in it is
	// saved first. It succeeds if there is no such job.
	Dismiss(ctx context.Context, job string) error
	// Jobs waits a while for a version other than known, which is 0 for a caller that knows none.
	Jobs(ctx context.Context, known uint64) (Jobs, error)
}

// SlotOrder asks for a slot.
type SlotOrder struct {
	// Job is 16 lowercase letters and digits, which the caller chooses.
	Job    string      `json:"job"`
	Config task.Config `json:"config"`
	// Awaited is set if a sandbox waits for it.
	Awaited bool `json:"awaited,omitempty"`
}

// Memory is what a machine's slots have reserved, and the most that they may.
type Memory struct {
	UsedMB  int `json:"used_mb"`
	LimitMB int `json:"limit_mb"`
}

// Admission answers a SlotOrder.
type Admission struct {
	Memory
	// ShortMB is how much would have to be freed first. It is 0 if the slot was admitted.
	ShortMB int `json:"short_mb,omitempty"`
}

// Jobs is every job that a machine knows.
type Jobs struct {
	Memory
	Version uint64         `json:"version"`
	ByID    map[string]Job `json:"by_id"`
}

// Job is what has become of a SlotOrder.
type Job struct {
	Ended bool `json:"ended,omitempty"`
	// Failure is why it did not start.
	Failure *api.Problem `json:"failure,omitempty"`
}

// Lister does Consul's part for a machine in direct mode.
type Lister interface {
	// Listings waits as Jobs does.
	Listings(ctx context.Context, known uint64) (Listings, error)
}

// Listings is what a host would otherwise publish.
type Listings struct {
	Version   uint64               `json:"version"`
	ByService map[string][]Listing `json:"by_service"`
}

const (
	admitPath    = "/v1/admit"
	dismissPath  = "/v1/dismiss"
	jobsPath     = "/v1/jobs"
	listingsPath = "/v1/listings"
)

// RouteAdmitter serves admitter on mux.
func RouteAdmitter(mux *http.ServeMux, admitter Admitter) {
	mux.Handle("POST "+admitPath, handle(admitter.Admit))
	mux.Handle("POST "+dismissPath, handleOrder(admitter.Dismiss))
	mux.Handle("POST "+jobsPath, handle(admitter.Jobs))
}

// RouteLister serves lister on mux.
func RouteLister(mux *http.ServeMux, lister Lister) {
	mux.Handle("POST "+listingsPath, handle(lister.Listings))
}

// Admit implements Admitter.
func (c Client) Admit(ctx context.Context, order SlotOrder) (Admission, error) {
	return call[Admission](ctx, c, admitPath, order)
}

// Dismiss implements Admitter.
func (c Client) Dismiss(ctx context.Context, job string) error {
	return order(ctx, c, dismissPath, job)
}

// Jobs implements Admitter.
func (c Client) Jobs(ctx context.Context, known uint64) (Jobs, error) {
	return call[Jobs](ctx, c, jobsPath, known)
}

// Listings implements Lister.
func (c Client) Listings(ctx context.Context, known uint64) (Listings, error) {
	return call[Listings](ctx, c, listingsPath, known)
}
