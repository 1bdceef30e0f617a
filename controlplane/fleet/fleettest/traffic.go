package fleettest

import (
	"context"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// Traffic implements hostapi.Gateway.
func (*Gateway) Traffic(context.Context, hostapi.BatchID) (hostapi.TrafficBatch, error) {
	return hostapi.TrafficBatch{}, nil
}
