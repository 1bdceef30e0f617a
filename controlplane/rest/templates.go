package rest

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

type (
	// TemplatePath names one of the project's templates.
	TemplatePath struct {
		Template string `path:"template" maxLength:"128"`
	}
	// TagPath names one of its tags.
	TagPath struct {
		TemplatePath
		Tag string `path:"tag" maxLength:"128"`
	}
	// RegistryPath names a registry by its host.
	RegistryPath struct {
		Registry string `path:"registry" maxLength:"255" doc:"Its host, with any port."`
	}
)

type setTagInput struct {
	TagPath
	Body api.Tag
}

type setLoginInput struct {
	RegistryPath
	Body api.RegistryLogin
}

func (s *server) routeTemplates() {
	const template, tag, registry = "/templates/{template}", "/templates/{template}/tags/{tag}", "/registries/{registry}"
	route(s, huma.Operation{OperationID: "listTemplates", Method: http.MethodGet, Path: "/templates", Summary: "List the project's templates and the shared ones"},
		func(ctx context.Context, caller controlplane.Caller, _ *struct{}) (*body[api.Page[api.Template]], error) {
			return wholeList(s.service.Templates(ctx, caller))
		})
	route(s, huma.Operation{OperationID: "getTemplate", Method: http.MethodGet, Path: template, Summary: "Describe a template"},
		func(ctx context.Context, caller controlplane.Caller, in *TemplatePath) (*body[api.Template], error) {
			return reply(s.service.Template(ctx, caller, in.Template))
		})
	route(s, huma.Operation{OperationID: "deleteTemplate", Method: http.MethodDelete, Path: template, Summary: "Delete a template, with its tags and versions"},
		func(ctx context.Context, caller controlplane.Caller, in *TemplatePath) (*struct{}, error) {
			return nil, s.service.DeleteTemplate(ctx, caller, in.Template)
		})
	route(s, huma.Operation{OperationID: "setTag", Method: http.MethodPut, Path: tag, Summary: "Point a tag at a version"},
		func(ctx context.Context, caller controlplane.Caller, in *setTagInput) (*body[api.Template], error) {
			return reply(s.service.SetTag(ctx, caller, in.Template, in.Tag, in.Body.Version))
		})
	route(s, huma.Operation{OperationID: "deleteTag", Method: http.MethodDelete, Path: tag, Summary: "Delete a tag, and keep its version"},
		func(ctx context.Context, caller controlplane.Caller, in *TagPath) (*struct{}, error) {
			return nil, s.service.DeleteTag(ctx, caller, in.Template, in.Tag)
		})

	route(s, huma.Operation{OperationID: "listRegistries", Method: http.MethodGet, Path: "/registries", Summary: "List the project's logins to registries"},
		func(ctx context.Context, caller controlplane.Caller, _ *struct{}) (*body[api.Page[api.Registry]], error) {
			return wholeList(s.service.Registries(ctx, caller))
		})
	route(s, huma.Operation{OperationID: "setRegistryLogin", Method: http.MethodPut, Path: registry, Summary: "Keep a login for a private registry"},
		func(ctx context.Context, caller controlplane.Caller, in *setLoginInput) (*body[api.Registry], error) {
			return reply(s.service.SetRegistryLogin(ctx, caller, in.Registry, in.Body))
		})
	route(s, huma.Operation{OperationID: "deleteRegistryLogin", Method: http.MethodDelete, Path: registry, Summary: "Forget a login"},
		func(ctx context.Context, caller controlplane.Caller, in *RegistryPath) (*struct{}, error) {
			return nil, s.service.DeleteRegistryLogin(ctx, caller, in.Registry)
		})
}
