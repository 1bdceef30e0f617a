package gateway

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// writeTimeout frees a command whose control plane has frozen or been cut off. A
// working one hangs up on stalled readers much sooner.
const writeTimeout = 5 * time.Minute

// relay carries one of the control plane's calls to a guest's agent.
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
		defer guest.calls.begin()()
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
