package rest

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

type feedInput struct {
	LastEventID string    `header:"Last-Event-ID" maxLength:"64" doc:"Resume after this id. It overrides after."`
	After       string    `query:"after" maxLength:"64" doc:"Resume after this id."`
	Since       time.Time `query:"since" doc:"RFC 3339. Leave out earlier events, and with no id start there. Unset, the stream starts now."`
	Sandbox     string    `query:"sandbox" maxLength:"64"`
	UserID      string    `query:"user_id" maxLength:"256"`
}

func (*feedInput) Resolve(ctx huma.Context) []error { return requireValues(ctx) }

func (s *server) routeFeed() {
	route(s, huma.Operation{
		OperationID: "followEvents", Method: http.MethodGet, Path: "/events", Summary: "Stream the changes of state of the project's sandboxes",
		Responses: s.contentResponses(eventStreamType, eventsSchema(map[string]*huma.Schema{
			api.EventStart: {Type: huma.TypeObject}, api.EventSandbox: schemaOf[api.LifecycleEvent](s),
			api.EventGap: schemaOf[api.EventsGap](s), api.EventError: schemaOf[Problem](s),
		})),
	}, func(ctx context.Context, caller controlplane.Caller, in *feedInput) (*huma.StreamResponse, error) {
		filter := api.EventFilter{Sandbox: in.Sandbox, UserID: in.UserID, After: cmp.Or(in.LastEventID, in.After), Since: in.Since}
		return stream(ctx, false, func(sink *eventSink) (any, error) {
			return nil, s.service.FollowEvents(ctx, caller, filter, feedSink{sink})
		}), nil
	})
}

// feedSink writes a project's events.
type feedSink struct{ *eventSink }

func (s feedSink) Listening(id string) error {
	return cmp.Or(s.begin(nil), s.send(api.EventStart, id, struct{}{}))
}

func (s feedSink) Changes(changes []api.LifecycleEvent) error {
	for _, change := range changes {
		if err := s.queue(api.EventSandbox, change.ID, change); err != nil {
			return err
		}
	}
	return s.flush()
}

func (s feedSink) Missed(id string, gap api.EventsGap) error { return s.send(api.EventGap, id, gap) }

// Quiet has no data, so a browser takes its id and dispatches nothing.
func (s feedSink) Quiet(id string) error { return s.write([]byte(": keepalive\nid: " + id + "\n\n")) }
