package hostapi

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
)

// TrafficBatch is counts that the gateway keeps until told that they are stored.
type TrafficBatch struct {
	BatchID
	// Counts is empty when none are waiting.
	Counts []TrafficCount `json:"counts"`
}

// BatchID names a batch for good. A stream's batches are handed out in order, so the
// number of the last that was stored tells a repeat.
type BatchID struct {
	// Stream is the process that made it.
	Stream string `json:"stream"`
	Number int64  `json:"number"`
}

// TrafficCount is an addition to a sandbox's traffic, all of it for the hour of LastAt.
type TrafficCount struct {
	Sandbox string `json:"sandbox"`
	api.Destination
}

const trafficPath = "/v1/egress/traffic"

// Traffic implements Gateway.
func (c Client) Traffic(ctx context.Context, stored BatchID) (TrafficBatch, error) {
	return call[TrafficBatch](ctx, c, trafficPath, stored)
}
