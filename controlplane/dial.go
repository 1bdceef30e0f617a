package controlplane

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/duplex"
)

// DialPort connects to a TCP port inside one of the caller's sandboxes, exposed or not,
// and wakes the sandbox if need be. It fails with api.CodePortClosed if nothing listens.
// ctx bounds only the dial, and all that the connection gives is the guest's.
func (s *Service) DialPort(ctx context.Context, caller Caller, id string, port int) (duplex.Conn, error) {
	row, _, err := s.ownedPort(ctx, caller, id, port)
	if err == nil {
		row, err = s.rouse(ctx, row)
	}
	if err != nil {
		return nil, err
	}
	return s.dial(ctx, row, port)
}

func (s *Service) dial(ctx context.Context, row store.Sandbox, port int) (duplex.Conn, error) {
	var conn duplex.Conn
	g := &guest{service: s, row: row, heardAt: time.Now(), rouse: s.rouse}
	err := g.call(ctx, func(agent.Client) error {
		opened, err := s.fleet.Port(ctx, g.row.Host, g.row.Ref(), port)
		switch code := api.CodeOf(err); {
		case err == nil:
			conn = opened
		case code == api.CodePortClosed || code == api.CodeRateLimited || code == api.CodeGuestFault:
			return callerError{err}
		}
		return err
	})
	return conn, err
}
