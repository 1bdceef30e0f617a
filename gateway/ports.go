package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"

	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/duplex"
)

// port carries one of the control plane's connections to a port inside a guest.
func (g *guests) port(w http.ResponseWriter, r *http.Request) {
	generation, generationErr := strconv.ParseInt(r.PathValue("generation"), 10, 64)
	port, portErr := strconv.Atoi(r.PathValue("port"))
	if err := errors.Join(generationErr, portErr, agent.CheckPort(port)); err != nil {
		hostapi.WriteError(w, api.Problemf(api.CodeInvalidRequest, "read the call: %v", err))
		return
	}
	guest, err := g.get(r.Context(), hostapi.Sandbox{ID: r.PathValue("id"), Generation: generation})
	if err == nil {
		err = guest.servePort(r.Context(), w, port)
	}
	if err != nil {
		hostapi.WriteError(w, err)
	}
}

// servePort returns an error only while one can still be answered with.
func (g *guest) servePort(ctx context.Context, w http.ResponseWriter, port int) error {
	if !g.ports.TryAcquire(1) {
		return api.Problemf(api.CodeRateLimited, "the sandbox has %d connections to its ports, which is the limit; close some", api.MaxPortConnections)
	}
	defer g.ports.Release(1)
	defer g.calls.begin()()
	ctx, cancel := g.vm.WhileAlive(ctx)
	defer cancel()
	conn, err := g.conns.Connect(ctx, port)
	if err != nil {
		return explainConnect(err, port)
	}
	inside := conn.(*net.TCPConn)
	_, _ = inside.SetReadBuffer(hostapi.PortBufferBytes), inside.SetWriteBuffer(hostapi.PortBufferBytes)
	outside, err := hostapi.AcceptPort(w)
	if err != nil {
		_ = inside.Close()
		return nil
	}
	duplex.Join(ctx, outside, pacedConn{inside, ctx, g.portReads})
	return nil
}

// explainConnect uses none of the guest's words, since strangers may read the answer.
func explainConnect(err error, port int) error {
	_, refused := errors.AsType[*agent.Error](err)
	switch {
	case agent.HasCode(err, agent.CodePortClosed):
		return api.Problemf(api.CodePortClosed, "nothing in the sandbox accepts connections on port %d; start its server, or wait for it", port)
	case agent.HasCode(err, agent.CodeInvalid):
		return api.Problemf(api.CodeGuestFault, "the sandbox's agent is too old to reach a port; reboot the sandbox")
	case refused || errors.Is(err, agent.ErrProtocol):
		return api.Problemf(api.CodeGuestFault, "the sandbox's agent failed to connect to port %d", port)
	default:
		return err
	}
}

// pacedConn does for a port's bytes what guest.frames does for calls.
type pacedConn struct {
	*net.TCPConn
	ctx   context.Context
	reads *rate.Limiter
}

func (c pacedConn) Read(into []byte) (int, error) {
	if err := c.reads.Wait(c.ctx); err != nil {
		return 0, err
	}
	return c.TCPConn.Read(into)
}
