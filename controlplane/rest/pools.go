package rest

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

type poolStatsInput struct {
	Pool          string `path:"pool" maxLength:"128"`
	WindowSeconds int    `query:"window_seconds" minimum:"60" maximum:"604800" default:"3600"`
	Host          string `query:"host" maxLength:"256" doc:"Count only this host's."`
}

func (s *server) routePools() {
	route(s, huma.Operation{OperationID: "listPools", Method: http.MethodGet, Path: "/pools", Summary: "List the warm pools"},
		func(ctx context.Context, caller controlplane.Caller, _ *struct{}) (*body[api.Page[api.Pool]], error) {
			return wholeList(s.service.Pools(ctx, caller))
		})
	route(s, huma.Operation{OperationID: "getPoolStats", Method: http.MethodGet, Path: "/pools/{pool}/stats", Summary: "Chart a pool's creates, hits and latency"},
		func(ctx context.Context, caller controlplane.Caller, in *poolStatsInput) (*body[api.PoolStats], error) {
			return reply(s.service.PoolStats(ctx, caller, in.Pool, in.Host, time.Duration(in.WindowSeconds)*time.Second))
		})
}
