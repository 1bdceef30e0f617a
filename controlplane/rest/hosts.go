package rest

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

func (s *server) routeHosts() {
	route(s, huma.Operation{OperationID: "listHosts", Method: http.MethodGet, Path: "/hosts", Summary: "List the hosts, with their state and their leases"},
		func(ctx context.Context, _ controlplane.Caller, _ *struct{}) (*body[api.Page[api.Host]], error) {
			return wholeList(s.service.Hosts(ctx))
		})
}
