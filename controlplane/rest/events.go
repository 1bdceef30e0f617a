package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane"
)

const (
	eventStreamType = "text/event-stream"
	// abandonAfter closes the connection of a reader that never comes back.
	abandonAfter = 15 * time.Minute
)

// eventSink writes a command as server-sent events. An event's id is the offset
// after it, in the two streams together.
type eventSink struct {
	w         http.ResponseWriter
	withStart bool
	open      bool
	buffer    bytes.Buffer
}

// stream answers with a problem document if follow fails before the first event.
func stream(ctx context.Context, withStart bool, follow func(controlplane.Sink) (api.Command, error)) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(huma.Context) {
		e := exchangeOf(ctx)
		sink := &eventSink{w: e.w, withStart: withStart}
		switch command, err := follow(sink); {
		case err == nil:
			_ = sink.send(api.EventExit, "", command)
		case sink.open:
			_ = sink.send(api.EventError, "", e.problem(ctx, err))
		default:
			writeProblem(ctx, err)
		}
	}}
}

func (s *eventSink) Started(command api.Command) error {
	s.open = true
	s.w.Header().Set("Content-Type", eventStreamType)
	s.w.Header().Set("Cache-Control", "no-store")
	s.w.Header().Set("X-Accel-Buffering", "no")
	if s.withStart {
		return s.send(api.EventStart, "", command)
	}
	return s.write(nil)
}

func (s *eventSink) Output(output agent.Output) error {
	event := api.EventStdout
	if output.Stderr {
		event = api.EventStderr
	}
	return s.send(event, strconv.FormatUint(output.End(), 10), api.NewOutput(output.Data))
}

func (s *eventSink) Gap(lost, offset uint64) error {
	return s.send(api.EventGap, strconv.FormatUint(offset, 10), api.Gap{LostBytes: lost})
}

func (s *eventSink) Keepalive() error { return s.write([]byte(": keepalive\n\n")) }

func (s *eventSink) send(event, id string, data any) error {
	s.buffer.Reset()
	if id != "" {
		fmt.Fprintf(&s.buffer, "id: %s\n", id)
	}
	fmt.Fprintf(&s.buffer, "event: %s\ndata: ", event)
	encoder := json.NewEncoder(&s.buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(data); err != nil {
		return err
	}
	s.buffer.WriteByte('\n')
	return s.write(s.buffer.Bytes())
}

func (s *eventSink) write(data []byte) error {
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(abandonAfter))
	if _, err := s.w.Write(data); err != nil {
		return err
	}
	return control.Flush()
}

func (s *server) eventSchema() *huma.Schema {
	event := func(name string, data *huma.Schema) *huma.Schema {
		return &huma.Schema{Type: huma.TypeObject, Required: []string{"event", "data"}, Properties: map[string]*huma.Schema{
			"id":    {Type: huma.TypeString},
			"event": {Type: huma.TypeString, Enum: []any{name}},
			"data":  data,
		}}
	}
	return &huma.Schema{Type: huma.TypeArray, Description: "Server-sent events, whose data is JSON.", Items: &huma.Schema{OneOf: []*huma.Schema{
		event(api.EventStart, schemaOf[api.Command](s)),
		event(api.EventStdout, schemaOf[api.Output](s)),
		event(api.EventStderr, schemaOf[api.Output](s)),
		event(api.EventGap, schemaOf[api.Gap](s)),
		event(api.EventExit, schemaOf[api.Command](s)),
		event(api.EventError, schemaOf[Problem](s)),
	}}}
}
