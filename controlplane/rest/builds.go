package rest

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

// BuildPath names a build.
type BuildPath struct {
	Build string `path:"build" maxLength:"64"`
}

type buildInput struct {
	Idempotent
	Body api.BuildTemplate
}

type listBuildsInput struct {
	Paging
	Template string `query:"template" maxLength:"128"`
}

type buildEventsInput struct {
	BuildPath
	After int64 `header:"Last-Event-ID" minimum:"0" doc:"Resume after this event."`
}

type contextInput struct{ Content }

// Following implements controlplane.LogSink.
func (s *eventSink) Following() error { return s.begin(nil) }

func (s *server) routeBuilds() {
	const build, contexts = "/builds/{build}", "/build-contexts"
	route(s, huma.Operation{
		OperationID: "uploadBuildContext", Method: http.MethodPost, Path: contexts, DefaultStatus: http.StatusCreated, MaxBodyBytes: controlplane.MaxContextBytes,
		Summary: "Upload the files that a Dockerfile copies, as a tar that may be gzipped",
	}, func(ctx context.Context, caller controlplane.Caller, in *contextInput) (*body[api.BuildContext], error) {
		return reply(s.service.UploadBuildContext(ctx, caller, in.upload(ctx, controlplane.Upload{}).Content))
	})
	s.api.OpenAPI().Paths[contexts].Post.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{tarType: {Schema: binarySchema}}}

	route(s, huma.Operation{OperationID: "buildTemplate", Method: http.MethodPost, Path: "/builds", DefaultStatus: http.StatusAccepted, Summary: "Start building a version of a template"},
		func(ctx context.Context, caller controlplane.Caller, in *buildInput) (*body[api.Build], error) {
			return reply(s.service.BuildTemplate(ctx, in.on(caller), in.Body))
		})
	route(s, huma.Operation{OperationID: "listBuilds", Method: http.MethodGet, Path: "/builds", Summary: "List builds, newest first"},
		func(ctx context.Context, caller controlplane.Caller, in *listBuildsInput) (*body[api.Page[api.Build]], error) {
			return reply(s.service.Builds(ctx, caller, in.Template, in.Cursor, in.Limit))
		})
	route(s, huma.Operation{OperationID: "getBuild", Method: http.MethodGet, Path: build, Summary: "Describe a build"},
		func(ctx context.Context, caller controlplane.Caller, in *BuildPath) (*body[api.Build], error) {
			return reply(s.service.Build(ctx, caller, in.Build))
		})
	route(s, huma.Operation{
		OperationID: "followBuild", Method: http.MethodGet, Path: build + "/events", Summary: "Stream a build's log until it ends",
		Responses: s.contentResponses(eventStreamType, eventsSchema(map[string]*huma.Schema{
			api.EventStdout: schemaOf[api.Output](s), api.EventExit: schemaOf[api.Build](s), api.EventError: schemaOf[Problem](s),
		})),
	}, func(ctx context.Context, caller controlplane.Caller, in *buildEventsInput) (*huma.StreamResponse, error) {
		return stream(ctx, false, func(sink *eventSink) (any, error) {
			return s.service.FollowBuild(ctx, caller, in.Build, in.After, sink)
		}), nil
	})
	route(s, huma.Operation{OperationID: "cancelBuild", Method: http.MethodPost, Path: build + "/cancel", Summary: "Stop a build, and keep its finished steps"},
		func(ctx context.Context, caller controlplane.Caller, in *BuildPath) (*body[api.Build], error) {
			return reply(s.service.CancelBuild(ctx, caller, in.Build))
		})
	route(s, huma.Operation{OperationID: "deleteBuild", Method: http.MethodDelete, Path: build, Summary: "Delete a version that has no tag, or a failed build"},
		func(ctx context.Context, caller controlplane.Caller, in *BuildPath) (*struct{}, error) {
			return nil, s.service.DeleteBuild(ctx, caller, in.Build)
		})
	route(s, huma.Operation{OperationID: "clearBuildCache", Method: http.MethodDelete, Path: "/build-cache", Summary: "Forget the project's cached steps"},
		func(ctx context.Context, caller controlplane.Caller, _ *struct{}) (*struct{}, error) {
			return nil, s.service.ClearBuildCache(ctx, caller)
		})
}
