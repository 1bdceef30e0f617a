package rest

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

type historyInput struct {
	Since time.Time     `query:"since" doc:"RFC 3339, rounded down to an hour. Unset is the start of the UTC month that until ends or is in."`
	Until time.Time     `query:"until" doc:"RFC 3339, rounded up to an hour. Unset is now."`
	Step  api.UsageStep `query:"step" enum:"hour,day,month" default:"day"`
	Scope api.Scope     `query:"scope" enum:"project,org" default:"project"`
	TenantQuery
}

func (*historyInput) Resolve(ctx huma.Context) []error { return requireValues(ctx) }

func (s *server) routeUsage() {
	route(s, huma.Operation{OperationID: "getSandboxUsage", Method: http.MethodGet, Path: "/sandboxes/{id}/usage", Summary: "Read a sandbox's use of CPU, memory and disk, without waking it"},
		func(ctx context.Context, caller controlplane.Caller, in *SandboxPath) (*body[api.SandboxUsage], error) {
			return reply(s.service.SandboxUsage(ctx, caller, in.Sandbox))
		})
	route(s, huma.Operation{OperationID: "getTraffic", Method: http.MethodGet, Path: "/sandboxes/{id}/traffic", Summary: "Read a sandbox's connections and bytes by destination, without waking it"},
		func(ctx context.Context, caller controlplane.Caller, in *SandboxPath) (*body[api.Traffic], error) {
			return reply(s.service.Traffic(ctx, caller, in.Sandbox))
		})
	route(s, huma.Operation{OperationID: "getUsageHistory", Method: http.MethodGet, Path: "/usage/history", Summary: "Read what a project or an organisation has used, by hour, day or month"},
		func(ctx context.Context, caller controlplane.Caller, in *historyInput) (*body[api.UsageHistory], error) {
			return reply(s.service.UsageHistory(ctx, caller, api.UsageQuery{
				Since: in.Since, Until: in.Until, Step: in.Step, Scope: in.Scope, Organisation: in.Organisation, Project: in.Project,
			}))
		})
}
