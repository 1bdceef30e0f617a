package rest

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

type snapshotPath struct {
	Snapshot string `path:"snapshot" maxLength:"64"`
}

type createSnapshotInput struct {
	SandboxPath
	Idempotent
	Body *api.CreateSnapshot
}

type sandboxSnapshotsInput struct {
	SandboxPath
	Paging
}

type forkOutput struct {
	Status int
	Body   api.Page[api.Sandbox]
}

func (s *server) routeSnapshots() {
	route(s, huma.Operation{
		OperationID: "forkSandbox", Method: http.MethodPost, Path: "/sandboxes/{id}/fork", DefaultStatus: http.StatusCreated, Responses: accepted[api.Page[api.Sandbox]](s),
		Summary: "Make copies of a sandbox with its memory: all of them, or none",
	}, func(ctx context.Context, caller controlplane.Caller, in *stepWith[api.Fork]) (_ *forkOutput, err error) {
		out := &forkOutput{Status: http.StatusCreated}
		if caller = in.caller(caller); caller.Async {
			out.Status = http.StatusAccepted
		}
		out.Body.Items, err = s.service.ForkSandbox(ctx, caller, in.Sandbox, *cmp.Or(in.Body, &api.Fork{}))
		return out, err
	})
	route(s, huma.Operation{
		OperationID: "createSnapshot", Method: http.MethodPost, Path: "/sandboxes/{id}/snapshots", DefaultStatus: http.StatusCreated,
		Summary: "Take a snapshot that is kept until it is deleted",
	}, func(ctx context.Context, caller controlplane.Caller, in *createSnapshotInput) (*body[api.Snapshot], error) {
		return reply(s.service.CreateSnapshot(ctx, in.on(caller), in.Sandbox, *cmp.Or(in.Body, &api.CreateSnapshot{})))
	})
	route(s, huma.Operation{OperationID: "listSandboxSnapshots", Method: http.MethodGet, Path: "/sandboxes/{id}/snapshots", Summary: "List a sandbox's snapshots, newest first"},
		func(ctx context.Context, caller controlplane.Caller, in *sandboxSnapshotsInput) (*body[api.Page[api.Snapshot]], error) {
			return reply(s.service.Snapshots(ctx, caller, in.Sandbox, in.Cursor, in.Limit))
		})
	route(s, huma.Operation{OperationID: "listSnapshots", Method: http.MethodGet, Path: "/snapshots", Summary: "List the project's snapshots, newest first"},
		func(ctx context.Context, caller controlplane.Caller, in *Paging) (*body[api.Page[api.Snapshot]], error) {
			return reply(s.service.Snapshots(ctx, caller, "", in.Cursor, in.Limit))
		})
	route(s, huma.Operation{OperationID: "getSnapshot", Method: http.MethodGet, Path: "/snapshots/{snapshot}", Summary: "Describe a snapshot"},
		func(ctx context.Context, caller controlplane.Caller, in *snapshotPath) (*body[api.Snapshot], error) {
			return reply(s.service.Snapshot(ctx, caller, in.Snapshot))
		})
	route(s, huma.Operation{OperationID: "deleteSnapshot", Method: http.MethodDelete, Path: "/snapshots/{snapshot}", Summary: "Delete a snapshot"},
		func(ctx context.Context, caller controlplane.Caller, in *snapshotPath) (*struct{}, error) {
			return nil, s.service.DeleteSnapshot(ctx, caller, in.Snapshot)
		})
}
