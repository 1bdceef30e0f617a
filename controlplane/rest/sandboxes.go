package rest

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

// These are exported because huma reads only exported embedded structs.
type (
	// SandboxPath names a sandbox.
	SandboxPath struct {
		Sandbox string `path:"id" maxLength:"64"`
	}
	// Idempotent lets a POST be repeated safely.
	Idempotent struct {
		Key string `header:"Idempotency-Key" maxLength:"255" pattern:"^[ -~]*$" patternDescription:"printable ASCII" doc:"A repeat within 24 hours does nothing twice."`
	}
	// Preference lets a lifecycle call answer before it is done.
	Preference struct {
		Prefer string `header:"Prefer" doc:"respond-async answers 202 once the intent is recorded."`
	}
)

func (i Idempotent) on(caller controlplane.Caller) controlplane.Caller {
	caller.IdempotencyKey = i.Key
	return caller
}

func (p Preference) on(caller controlplane.Caller) controlplane.Caller {
	caller.Async = strings.Contains(strings.ToLower(p.Prefer), "respond-async")
	return caller
}

type createInput struct {
	Idempotent
	Preference
	Body *api.CreateSandbox
}

type lifecycleOutput struct {
	Status   int
	Location string `header:"Location"`
	Body     api.Sandbox
}

type updateInput struct {
	SandboxPath
	Body api.UpdateSandbox
}

type deleteInput struct {
	SandboxPath
	Preference
}

// accepted describes the answer under Prefer: respond-async.
func accepted[Body any](s *server) map[string]*huma.Response {
	return map[string]*huma.Response{
		"202":     {Description: "Recorded; poll for the result.", Content: map[string]*huma.MediaType{"application/json": {Schema: schemaOf[Body](s)}}},
		"default": s.problemResponse(),
	}
}

func (s *server) routeSandboxes() {
	route(s, huma.Operation{
		OperationID: "createSandbox", Method: http.MethodPost, Path: "/sandboxes", DefaultStatus: http.StatusCreated, Responses: accepted[api.Sandbox](s),
		Summary: "Create a sandbox that is ready to run a command",
	}, s.createSandbox)
	route(s, huma.Operation{OperationID: "listSandboxes", Method: http.MethodGet, Path: "/sandboxes", Summary: "List sandboxes, newest first"},
		s.listSandboxes)
	route(s, huma.Operation{
		OperationID: "deleteSandboxes", Method: http.MethodDelete, Path: "/sandboxes", DefaultStatus: http.StatusOK, Responses: accepted[api.Deleted](s),
		Summary: "Delete every sandbox that matches a filter",
	}, s.deleteSandboxes)
	route(s, huma.Operation{OperationID: "getSandbox", Method: http.MethodGet, Path: "/sandboxes/{id}", Summary: "Describe a sandbox"},
		func(ctx context.Context, caller controlplane.Caller, in *SandboxPath) (*body[api.Sandbox], error) {
			return reply(s.service.Sandbox(ctx, caller, in.Sandbox))
		})
	route(s, huma.Operation{
		OperationID: "deleteSandbox", Method: http.MethodDelete, Path: "/sandboxes/{id}", DefaultStatus: http.StatusNoContent, Responses: accepted[api.Sandbox](s),
		Summary: "End a sandbox and remove its files",
	}, s.deleteSandbox)
	route(s, huma.Operation{OperationID: "updateSandbox", Method: http.MethodPatch, Path: "/sandboxes/{id}", Summary: "Renew a sandbox's time to live, or change its settings"},
		func(ctx context.Context, caller controlplane.Caller, in *updateInput) (*body[api.Sandbox], error) {
			return reply(s.service.UpdateSandbox(ctx, caller, in.Sandbox, in.Body))
		})
	route(s, huma.Operation{OperationID: "listSandboxEvents", Method: http.MethodGet, Path: "/sandboxes/{id}/events", Summary: "List a sandbox's changes of state"},
		func(ctx context.Context, caller controlplane.Caller, in *SandboxPath) (*body[api.Page[api.SandboxEvent]], error) {
			return wholeList(s.service.SandboxEvents(ctx, caller, in.Sandbox))
		})
}

func (s *server) problemResponse() *huma.Response {
	return &huma.Response{Description: "Error", Content: map[string]*huma.MediaType{problemType: {Schema: schemaOf[Problem](s)}}}
}

func (s *server) createSandbox(ctx context.Context, caller controlplane.Caller, in *createInput) (*lifecycleOutput, error) {
	caller = in.Preference.on(in.Idempotent.on(caller))
	sandbox, err := s.service.CreateSandbox(ctx, caller, *cmp.Or(in.Body, &api.CreateSandbox{}))
	out := &lifecycleOutput{Status: http.StatusCreated, Location: prefix + "/sandboxes/" + sandbox.ID, Body: sandbox}
	if caller.Async {
		out.Status = http.StatusAccepted
	}
	return out, err
}

func (s *server) deleteSandbox(ctx context.Context, caller controlplane.Caller, in *deleteInput) (*huma.StreamResponse, error) {
	caller = in.on(caller)
	sandbox, err := s.service.DeleteSandbox(ctx, caller, in.Sandbox)
	return &huma.StreamResponse{Body: func(huma.Context) {
		if w := exchangeOf(ctx).w; caller.Async {
			edge.WriteJSON(w, http.StatusAccepted, "application/json", sandbox)
		} else {
			w.WriteHeader(http.StatusNoContent)
		}
	}}, err
}
