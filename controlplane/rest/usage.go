package rest

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

func (s *server) routeUsage() {
	route(s, huma.Operation{OperationID: "getSandboxUsage", Method: http.MethodGet, Path: "/sandboxes/{id}/usage", Summary: "Read a sandbox's use of CPU, memory and disk, without waking it"},
		func(ctx context.Context, caller controlplane.Caller, in *SandboxPath) (*body[api.SandboxUsage], error) {
			return reply(s.service.SandboxUsage(ctx, caller, in.Sandbox))
		})
}
