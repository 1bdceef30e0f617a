package rest

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

// Filter picks some of a project's sandboxes.
type Filter struct {
	State    string   `query:"state" enum:"creating,running,pausing,paused,waking,suspending,suspended,restoring,failed,deleting,deleted" doc:"Unset is all but deleted."`
	UserID   string   `query:"user_id"`
	Metadata []string `query:"metadata,explode" doc:"key=value. Repeat it to require several."`
}

func (f Filter) parse() (api.SandboxFilter, error) {
	filter := api.SandboxFilter{State: api.State(f.State), UserID: f.UserID, Metadata: map[string]string{}}
	for _, pair := range f.Metadata {
		key, value, ok := strings.Cut(pair, "=")
		if _, repeated := filter.Metadata[key]; !ok || repeated {
			return filter, api.Problemf(api.CodeInvalidRequest, "the metadata filter %.200q must be key=value, with each key given once", pair)
		}
		filter.Metadata[key] = value
	}
	return filter, nil
}

type listInput struct {
	Filter
	Cursor string `query:"cursor" maxLength:"64"`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

func (s *server) listSandboxes(ctx context.Context, caller controlplane.Caller, in *listInput) (*body[api.Page[api.Sandbox]], error) {
	filter, err := in.parse()
	if err != nil {
		return nil, err
	}
	filter.Cursor, filter.Limit = in.Cursor, in.Limit
	return reply(s.service.Sandboxes(ctx, caller, filter))
}

type deleteAllInput struct {
	Filter
	Preference
}

func (*deleteAllInput) Resolve(ctx huma.Context) []error { return requireValues(ctx) }

type deleteAllOutput struct {
	Status int
	Body   api.Deleted
}

func (s *server) deleteSandboxes(ctx context.Context, caller controlplane.Caller, in *deleteAllInput) (*deleteAllOutput, error) {
	filter, err := in.parse()
	if err != nil {
		return nil, err
	}
	out := &deleteAllOutput{Status: http.StatusOK}
	if caller = in.on(caller); caller.Async {
		out.Status = http.StatusAccepted
	}
	out.Body, err = s.service.DeleteSandboxes(ctx, caller, filter)
	return out, err
}
