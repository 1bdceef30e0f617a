package fleet

import (
	"context"
	"crypto/tls"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

// Port connects to a port inside a sandbox's guest, through its host's gateway.
func (f *Fleet) Port(ctx context.Context, host string, sandbox hostapi.Sandbox, port int) (*hostapi.PortConn, error) {
	gateway, err := f.dial(ctx, mtls.Gateway, host)
	if err != nil {
		return nil, err
	}
	return hostapi.OpenPort(ctx, gateway.(*tls.Conn), sandbox, port)
}
