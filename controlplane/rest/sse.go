package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	eventStreamType = "text/event-stream"
	// abandonAfter closes the connection of a reader that never comes back.
	abandonAfter = 15 * time.Minute
)

// eventSink writes a command or a watch as server-sent events. The id of a command's
// event is the offset after it, in the two streams together.
type eventSink struct {
	w         http.ResponseWriter
	withStart bool
	open      bool
	buffer    bytes.Buffer
}

// stream answers with a problem document if follow fails before the first event.
func stream(ctx context.Context, withStart bool, follow func(*eventSink) (end any, _ error)) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(huma.Context) {
		e := exchangeOf(ctx)
		sink := &eventSink{w: e.w, withStart: withStart}
		switch end, err := follow(sink); {
		case err == nil:
			_ = sink.send(api.EventExit, "", end)
		case sink.open:
			_ = sink.send(api.EventError, "", e.problem(ctx, err))
		default:
			writeProblem(ctx, err)
		}
	}}
}

func (s *eventSink) Started(command api.Command) error { return s.begin(command) }

func (s *eventSink) begin(subject any) error {
	s.open = true
	s.w.Header().Set("Content-Type", eventStreamType)
	s.w.Header().Set("Cache-Control", "no-store")
	s.w.Header().Set("X-Accel-Buffering", "no")
	if s.withStart {
		return s.send(api.EventStart, "", subject)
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

func (s *eventSink) Keepalive() error {
	if !s.open {
		return nil
	}
	return s.write([]byte(": keepalive\n\n"))
}

func (s *eventSink) send(event, id string, data any) error {
	if err := s.queue(event, id, data); err != nil {
		return err
	}
	return s.flush()
}

// queue adds an event to those that the next flush writes.
func (s *eventSink) queue(event, id string, data any) error {
	if id != "" {
		fmt.Fprintf(&s.buffer, "id: %s\n", id)
	}
	fmt.Fprintf(&s.buffer, "event: %s\ndata: ", event)
	encoder := json.NewEncoder(&s.buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(data); err != nil {
		s.buffer.Reset()
		return err
	}
	return s.buffer.WriteByte('\n')
}

func (s *eventSink) flush() error {
	defer s.buffer.Reset()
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

func (s *server) commandEventsSchema() *huma.Schema {
	return eventsSchema(map[string]*huma.Schema{
		api.EventStart: schemaOf[api.Command](s), api.EventStdout: schemaOf[api.Output](s), api.EventStderr: schemaOf[api.Output](s),
		api.EventGap: schemaOf[api.Gap](s), api.EventExit: schemaOf[api.Command](s), api.EventError: schemaOf[Problem](s),
	})
}

func eventsSchema(events map[string]*huma.Schema) *huma.Schema {
	var each []*huma.Schema
	for _, name := range slices.Sorted(maps.Keys(events)) {
		each = append(each, &huma.Schema{Type: huma.TypeObject, Required: []string{"event", "data"}, Properties: map[string]*huma.Schema{
			"id":    {Type: huma.TypeString},
			"event": {Type: huma.TypeString, Enum: []any{name}},
			"data":  events[name],
		}})
	}
	return &huma.Schema{Type: huma.TypeArray, Description: "Server-sent events, whose data is JSON.", Items: &huma.Schema{OneOf: each}}
}
