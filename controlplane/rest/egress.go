package rest

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

// ruleSchema stands for api.Rule, which is a string or an object. As an extension
// its oneOf is published and not checked by huma, so the rule's own errors, which
// name the field, reach the caller.
type ruleSchema struct{}

func (ruleSchema) Schema(huma.Registry) *huma.Schema {
	text, list := &huma.Schema{Type: huma.TypeString}, &huma.Schema{Type: huma.TypeArray, Items: &huma.Schema{Type: huma.TypeString}}
	return &huma.Schema{
		Description: `"api.example.com", "*.example.com", "git.example.com:22", "203.0.113.0/24:5432" or "*"; or an object with one of those as its host.`,
		Extensions: map[string]any{"oneOf": []*huma.Schema{text, {
			Type: huma.TypeObject, Required: []string{"host"}, AdditionalProperties: false,
			Properties: map[string]*huma.Schema{
				"host": text, "methods": list, "paths": list, "tls": {Type: huma.TypeString, Enum: []any{api.TLSInspect, api.TLSPassthrough}},
				"by_name": {Type: huma.TypeBoolean},
			},
		}}},
	}
}

func registerRuleSchema(registry huma.Registry) {
	registry.RegisterTypeAlias(reflect.TypeFor[api.Rule](), reflect.TypeFor[ruleSchema]())
}

type networkInput struct {
	SandboxPath
	Body api.Network
}

type extendNetworkInput struct {
	SandboxPath
	Body api.ExtendNetwork
}

// CeilingQuery picks a ceiling.
type CeilingQuery struct {
	Scope api.Scope `query:"scope" enum:"org,project" default:"project"`
}

// Resolve implements huma.Resolver.
func (*CeilingQuery) Resolve(ctx huma.Context) []error { return requireValues(ctx) }

type ceilingInput struct {
	CeilingQuery
	Body api.Ceiling
}

// Paging is a list's position and length.
type Paging struct {
	Cursor string `query:"cursor" maxLength:"4096"`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

type auditInput struct {
	Sandbox    string      `query:"sandbox" maxLength:"64"`
	UserID     string      `query:"user_id"`
	Credential string      `query:"credential"`
	Host       string      `query:"host"`
	Actor      string      `query:"actor"`
	Verdict    api.Verdict `query:"verdict" enum:"injected,denied,rate_limited,unavailable,changed"`
	Since      time.Time   `query:"since" doc:"RFC 3339."`
	Until      time.Time   `query:"until" doc:"RFC 3339."`
	TenantQuery
	Paging
}

func (*auditInput) Resolve(ctx huma.Context) []error { return requireValues(ctx) }

func (s *server) routeEgress() {
	route(s, huma.Operation{OperationID: "getNetwork", Method: http.MethodGet, Path: "/sandboxes/{id}/network", Summary: "Describe what a sandbox may reach"},
		func(ctx context.Context, caller controlplane.Caller, in *SandboxPath) (*body[api.Network], error) {
			sandbox, err := s.service.Sandbox(ctx, caller, in.Sandbox)
			return reply(*cmp.Or(sandbox.Network, &api.Network{}), err)
		})
	route(s, huma.Operation{
		OperationID: "setNetwork", Method: http.MethodPut, Path: "/sandboxes/{id}/network",
		Summary: "Replace what a sandbox may reach, and close the connections that are now forbidden",
	}, func(ctx context.Context, caller controlplane.Caller, in *networkInput) (*body[api.Network], error) {
		return reply(s.service.SetNetwork(ctx, caller, in.Sandbox, in.Body))
	})
	route(s, huma.Operation{OperationID: "extendNetwork", Method: http.MethodPatch, Path: "/sandboxes/{id}/network", Summary: "Add entries to a sandbox's policy, and keep the rest"},
		func(ctx context.Context, caller controlplane.Caller, in *extendNetworkInput) (*body[api.Network], error) {
			return reply(s.service.ExtendNetwork(ctx, caller, in.Sandbox, in.Body))
		})
	route(s, huma.Operation{OperationID: "getCeiling", Method: http.MethodGet, Path: "/ceiling", Summary: "Describe the project's or the organisation's ceiling"},
		func(ctx context.Context, caller controlplane.Caller, in *CeilingQuery) (*body[api.Ceiling], error) {
			return reply(s.service.Ceiling(ctx, caller, in.Scope))
		})
	route(s, huma.Operation{OperationID: "setCeiling", Method: http.MethodPut, Path: "/ceiling", Summary: "Replace a ceiling; an empty object removes it. Needs an admin key"},
		func(ctx context.Context, caller controlplane.Caller, in *ceilingInput) (*body[api.Ceiling], error) {
			return reply(s.service.SetCeiling(ctx, caller, in.Scope, in.Body))
		})
	route(s, huma.Operation{OperationID: "searchAudit", Method: http.MethodGet, Path: "/audit", Summary: "Search injections, refusals and changes, newest first"},
		func(ctx context.Context, caller controlplane.Caller, in *auditInput) (*body[api.Page[api.AuditEvent]], error) {
			return reply(s.service.Audit(ctx, caller, api.AuditFilter{
				Sandbox: in.Sandbox, UserID: in.UserID, Credential: in.Credential, Host: in.Host, Actor: in.Actor, Verdict: in.Verdict,
				Since: in.Since, Until: in.Until, Cursor: in.Cursor, Limit: in.Limit, Organisation: in.Organisation, Project: in.Project,
			}))
		})
}
