package rest

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

const filesRoute = "/sandboxes/{id}/files"

// FilePath names a file in a sandbox.
type FilePath struct {
	SandboxPath
	Path string `query:"path" required:"true" doc:"Absolute, or from the user's home. Up to 4,096 bytes."`
	User string `query:"user" maxLength:"256" doc:"Who owns what is made. Defaults to root."`
}

func (f FilePath) place() api.Place { return api.Place{Path: f.Path, User: f.User} }

type listFilesInput struct {
	FilePath
	Paging
}

// Tree names a file, or a folder and perhaps all that is beneath it.
type Tree struct {
	FilePath
	Recursive bool `query:"recursive" doc:"Take in all that is beneath a folder."`
}

type removeFileInput struct {
	Tree
	Idempotent
}

type fileChangeInput[Body any] struct {
	SandboxPath
	Idempotent
	Body Body
}

func (s *server) routeFiles() {
	route(s, huma.Operation{OperationID: "statFile", Method: http.MethodGet, Path: filesRoute + "/stat", Summary: "Describe a file, a folder or a link"},
		func(ctx context.Context, caller controlplane.Caller, in *FilePath) (*body[api.File], error) {
			return reply(s.service.StatFile(ctx, caller, in.Sandbox, in.place()))
		})
	route(s, huma.Operation{OperationID: "listFiles", Method: http.MethodGet, Path: filesRoute + "/list", Summary: "List a folder, by name"},
		func(ctx context.Context, caller controlplane.Caller, in *listFilesInput) (*body[api.Page[api.File]], error) {
			return reply(s.service.ListFiles(ctx, caller, in.Sandbox, in.place(), in.Cursor, in.Limit))
		})
	route(s, huma.Operation{OperationID: "makeDirectory", Method: http.MethodPost, Path: filesRoute + "/mkdir", Summary: "Make a folder and its parents"},
		func(ctx context.Context, caller controlplane.Caller, in *fileChangeInput[api.MakeDirectory]) (*body[api.File], error) {
			return reply(s.service.MakeDirectory(ctx, in.on(caller), in.Sandbox, in.Body))
		})
	route(s, huma.Operation{OperationID: "moveFile", Method: http.MethodPost, Path: filesRoute + "/move", Summary: "Rename a file or a folder"},
		func(ctx context.Context, caller controlplane.Caller, in *fileChangeInput[api.MoveFile]) (*body[api.File], error) {
			return reply(s.service.MoveFile(ctx, in.on(caller), in.Sandbox, in.Body))
		})
	route(s, huma.Operation{OperationID: "removeFile", Method: http.MethodDelete, Path: filesRoute, Summary: "Remove a file, a link or a folder"},
		func(ctx context.Context, caller controlplane.Caller, in *removeFileInput) (*struct{}, error) {
			return nil, s.service.RemoveFile(ctx, in.on(caller), in.Sandbox, in.place(), in.Recursive)
		})
	route(s, huma.Operation{
		OperationID: "watchFiles", Method: http.MethodGet, Path: filesRoute + "/watch", Summary: "Stream the changes to a folder",
		Responses: s.contentResponses(eventStreamType, eventsSchema(map[string]*huma.Schema{
			api.EventStart: schemaOf[api.File](s), api.EventChange: schemaOf[api.Change](s), api.EventExit: {Type: huma.TypeObject}, api.EventError: schemaOf[Problem](s),
		})),
	}, func(ctx context.Context, caller controlplane.Caller, in *Tree) (*huma.StreamResponse, error) {
		return stream(ctx, true, func(sink *eventSink) (any, error) {
			return struct{}{}, s.service.WatchFiles(ctx, caller, in.Sandbox, in.place(), in.Recursive, sink)
		}), nil
	})
	s.routeTransfers()
}

func (s *server) contentResponses(contentType string, schema *huma.Schema) map[string]*huma.Response {
	return map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{contentType: {Schema: schema}}}, "default": s.problemResponse()}
}

// Watching implements controlplane.ChangeSink.
func (s *eventSink) Watching(folder api.File) error { return s.begin(folder) }

// Change implements controlplane.ChangeSink.
func (s *eventSink) Change(change api.Change) error { return s.send(api.EventChange, "", change) }
