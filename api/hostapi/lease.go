package hostapi

import (
	"context"
	"net/http"
	"time"
)

// Leaser is a gateway, which carries its guests' traffic only while it has a lease.
type Leaser interface {
	// Renew shortens the lease only by ending it. A gateway whose lease has lapsed or ended has lost every policy.
	Renew(ctx context.Context, renewal Renewal) (Lease, error)
}

// Renewal counts from an instant that the gateway named earlier, and not from its
// arrival. So no delay on the way can make a lease outlast the record of it.
type Renewal struct {
	From Instant       `json:"from"`
	For  time.Duration `json:"for"`
	End  bool          `json:"end,omitempty"`
}

// Instant is a reading of one gateway process's clock.
type Instant struct {
	Process string        `json:"process"`
	Elapsed time.Duration `json:"elapsed"`
}

// Lease is the answer to a Renewal.
type Lease struct {
	Held bool    `json:"held"`
	Now  Instant `json:"now"`
}

const (
	leasePath = "/v1/lease"
	pingPath  = "/v1/ping"
)

// RouteLeaser serves leaser on mux.
func RouteLeaser(mux *http.ServeMux, leaser Leaser) {
	mux.Handle("POST "+leasePath, handle(leaser.Renew))
}

// Renew implements Leaser.
func (c Client) Renew(ctx context.Context, renewal Renewal) (Lease, error) {
	return call[Lease](ctx, c, leasePath, renewal)
}

// RoutePing serves Ping on mux.
func RoutePing(mux *http.ServeMux) {
	mux.Handle("POST "+pingPath, handleOrder(func(context.Context, struct{}) error { return nil }))
}

// Ping asks nothing of a host's service, and so is answered even while its driver hangs.
func (c Client) Ping(ctx context.Context) error { return order(ctx, c, pingPath, struct{}{}) }
