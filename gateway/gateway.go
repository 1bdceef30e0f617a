// Package gateway carries every byte into and out of a host's guests. It parses
// what they send, so it runs unprivileged and is handed its sockets by the driver.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/httpserve"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

// writeTimeout frees a command whose control plane has frozen or been cut off. A
// working one hangs up on stalled readers much sooner.
const writeTimeout = 5 * time.Minute

// Config is the gateway's settings.
type Config struct {
	Address string
	// SocketDir is the driver's.
	SocketDir string
	Identity  mtls.Dir
	Log       *slog.Logger
}

// Run relays the control plane's calls to guests' agents.
func Run(ctx context.Context, config Config) error {
	if err := config.Identity.Check(); err != nil {
		return err
	}
	socket := filepath.Join(config.SocketDir, hostapi.HandoffSocket)
	guests := &guests{dial: func(ctx context.Context, sandbox hostapi.Sandbox) (hostapi.Link, error) {
		return hostapi.DialGuest(ctx, socket, sandbox)
	}}
	mux := http.NewServeMux()
	mux.HandleFunc(hostapi.RelayPattern, guests.relay)
	return httpserve.Serve(ctx, config.Address, config.Identity.Server(mtls.Control), mux, config.Log)
}

func (g *guests) relay(w http.ResponseWriter, r *http.Request) {
	generation, generationErr := strconv.ParseInt(r.PathValue("generation"), 10, 64)
	request, frameErr := agent.ReadFrame(r.Body, agent.MaxRequestBytes)
	if err := errors.Join(generationErr, frameErr); err != nil {
		hostapi.WriteError(w, api.Problemf(api.CodeInvalidRequest, "read the call: %v", err))
		return
	}
	// The server notices a hang-up only once the body has been read to its end.
	_, _ = r.Body.Read(make([]byte, 1))

	control := http.NewResponseController(w)
	answered := false
	send := func(frame agent.Frame) error {
		answered = true
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
		if _, err := w.Write(frame); err != nil || frame.Final() {
			return err
		}
		return control.Flush()
	}
	guest, err := g.get(r.Context(), hostapi.Sandbox{ID: r.PathValue("id"), Generation: generation})
	if err == nil {
		err = guest.RoundTrip(r.Context(), request, send)
	}
	switch {
	case errors.Is(err, agent.ErrProtocol):
		_ = send(agent.JSONFrame(agent.KindError, agent.Errorf(agent.CodeFault, "%v", err)))
	case err != nil && !answered:
		hostapi.WriteError(w, err)
	}
	// Otherwise a reply with no final frame tells the caller that it was cut short.
}
