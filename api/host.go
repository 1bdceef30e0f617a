package api

import (
	"context"
	"net/http"
	"time"
)

// HostState says whether a host is given new sandboxes, and if not, why.
type HostState string

// The states of a host.
const (
	HostReady    HostState = "ready"
	HostDraining HostState = "draining"
	// HostUnwell has a driver or a gateway that is down, or has just stopped answering.
	HostUnwell HostState = "unwell"
	// HostLost has been silent for so long that its sandboxes have failed.
	HostLost HostState = "lost"
)

// Host is one machine that runs sandboxes.
type Host struct {
	Name       string    `json:"name"`
	State      HostState `json:"state" enum:"ready,draining,unwell,lost"`
	Hypervisor string    `json:"hypervisor"`
	Class      string    `json:"class" doc:"Hosts of one class can restore each other's memory."`
	MemoryMB   int       `json:"memory_mb"`
	Sandboxes  int       `json:"sandboxes" doc:"Those that hold a slot there, or are about to."`
	Failed     int       `json:"failed" doc:"Failed sandboxes whose disks are there."`
	HeardAt    time.Time `json:"heard_at"`
	LeaseUntil time.Time `json:"lease_until" doc:"When its guests lose their network, unless it is heard again."`
}

// Hosts lists them all, by name. It needs an operator key.
func (c *Client) Hosts(ctx context.Context) ([]Host, error) {
	page, err := call[Page[Host]](ctx, c, http.MethodGet, "/hosts", nil)
	return page.Items, err
}
