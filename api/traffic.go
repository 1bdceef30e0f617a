package api

import (
	"context"
	"net/http"
	"time"
)

// MaxDestinations is how many a sandbox's Traffic tells apart. Any more share one
// Destination, which has no host, port or protocol.
const MaxDestinations = 1000

// Traffic is what a sandbox has exchanged, in all its life, with the hosts that it was allowed to reach.
type Traffic struct {
	SentBytes     int64         `json:"sent_bytes" doc:"From the sandbox."`
	ReceivedBytes int64         `json:"received_bytes" doc:"To the sandbox."`
	Items         []Destination `json:"items" doc:"Most recent first."`
}

// Destination is a sandbox's traffic with one port of one host.
type Destination struct {
	Host          string    `json:"host" doc:"A name or an address. Destinations beyond the first 1,000 share one item, with no host, port or protocol."`
	Port          int       `json:"port"`
	Protocol      string    `json:"protocol" doc:"https if TLS was inspected, and tls if it was passed through; or http, tcp or udp."`
	Connections   int64     `json:"connections"`
	SentBytes     int64     `json:"sent_bytes"`
	ReceivedBytes int64     `json:"received_bytes"`
	LastAt        time.Time `json:"last_at" doc:"When a connection last opened or carried a byte."`
}

// Traffic reads what a sandbox has sent and received. It neither wakes the sandbox nor keeps it from being idle.
func (c *Client) Traffic(ctx context.Context, id string) (Traffic, error) {
	return call[Traffic](ctx, c, http.MethodGet, sandboxPath(id)+"/traffic", nil)
}
