package fleet

import (
	"context"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

// Port connects to a port inside a sandbox's guest, through its host's gateway.
func (f *Fleet) Port(ctx context.Context, host string, sandbox hostapi.Sandbox, port int) (*hostapi.PortConn, error) {
	gateway, err := f.dial(ctx, callee{role: mtls.Gateway, host: host})
	if err != nil {
		return nil, err
	}
	return hostapi.OpenPort(ctx, gateway, sandbox, port)
}
