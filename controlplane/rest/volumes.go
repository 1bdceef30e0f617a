package rest

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

type volumePath struct {
	Volume string `path:"volume" maxLength:"128"`
}

type createVolumeInput struct {
	Idempotent
	Body api.CreateVolume
}

func (s *server) routeVolumes() {
	route(s, huma.Operation{OperationID: "createVolume", Method: http.MethodPost, Path: "/volumes", DefaultStatus: http.StatusCreated, Summary: "Make an empty volume"},
		func(ctx context.Context, caller controlplane.Caller, in *createVolumeInput) (*body[api.Volume], error) {
			return reply(s.service.CreateVolume(ctx, in.on(caller), in.Body))
		})
	route(s, huma.Operation{OperationID: "listVolumes", Method: http.MethodGet, Path: "/volumes", Summary: "List volumes, by name"},
		func(ctx context.Context, caller controlplane.Caller, in *Paging) (*body[api.Page[api.Volume]], error) {
			return reply(s.service.Volumes(ctx, caller, in.Cursor, in.Limit))
		})
	route(s, huma.Operation{OperationID: "getVolume", Method: http.MethodGet, Path: "/volumes/{volume}", Summary: "Describe a volume"},
		func(ctx context.Context, caller controlplane.Caller, in *volumePath) (*body[api.Volume], error) {
			return reply(s.service.Volume(ctx, caller, in.Volume))
		})
	route(s, huma.Operation{OperationID: "deleteVolume", Method: http.MethodDelete, Path: "/volumes/{volume}", Summary: "Delete a volume that no sandbox has, with its data"},
		func(ctx context.Context, caller controlplane.Caller, in *volumePath) (*struct{}, error) {
			return nil, s.service.DeleteVolume(ctx, caller, in.Volume)
		})
}
