package hostapi

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// RelayPattern is the gateway's route for calls to a guest's agent. The body is a
// request frame, and the response is the reply's frames.
const RelayPattern = "POST /v1/sandboxes/{id}/{generation}/agent"

// Relay is an agent.Transport through a host's gateway.
type Relay struct {
	HTTP    *http.Client
	URL     string
	Sandbox Sandbox
}

// RoundTrip implements agent.Transport.
func (r Relay) RoundTrip(ctx context.Context, request agent.Frame, receive func(agent.Frame) error) error {
	address := fmt.Sprintf("%s/v1/sandboxes/%s/%d/agent", r.URL, url.PathEscape(r.Sandbox.ID), r.Sandbox.Generation)
	reply, err := post(ctx, r.HTTP, address, request)
	if err != nil {
		return err
	}
	defer reply.Close()
	reader := bufio.NewReader(reply)
	for {
		frame, err := agent.ReadFrame(reader, agent.MaxReplyBytes)
		if err != nil {
			return fmt.Errorf("read from the gateway: %w", err)
		}
		if err := receive(frame); err != nil {
			return err
		}
		if frame.Final() {
			// Reading to the end keeps the connection for the next call.
			_, _ = io.CopyN(io.Discard, reader, 1)
			return nil
		}
	}
}
