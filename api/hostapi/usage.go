package hostapi

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
)

const usagePath = "/v1/usage"

// Usage is what one VM uses.
type Usage struct {
	Host api.HostUsage `json:"host"`
	// Guest is nil if the VM is stopped, or its agent did not answer.
	Guest *api.GuestUsage `json:"guest,omitempty"`
}

// Usage implements Slots.
func (c Client) Usage(ctx context.Context, sandbox Sandbox) (Usage, error) {
	return call[Usage](ctx, c, usagePath, sandbox)
}
