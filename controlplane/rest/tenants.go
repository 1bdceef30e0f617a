package rest

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

// These are exported because huma reads only exported embedded structs.
type (
	// OrganisationPath names an organisation.
	OrganisationPath struct {
		Organisation string `path:"organisation" maxLength:"128"`
	}
	// ProjectPath names a project.
	ProjectPath struct {
		OrganisationPath
		Project string `path:"project" maxLength:"128"`
	}
	// TenantQuery picks among the tenants that the key manages.
	TenantQuery struct {
		Organisation string `query:"organisation" maxLength:"128"`
		Project      string `query:"project" maxLength:"128" doc:"Of the key's own organisation, unless another is given."`
	}
)

type createOrganisationInput struct {
	Idempotent
	Body api.CreateTenant
}

type createProjectInput struct {
	OrganisationPath
	Idempotent
	Body api.CreateTenant
}

type projectsInput struct {
	OrganisationPath
	Paging
}

type organisationQuotaInput struct {
	OrganisationPath
	Body api.Quota
}

type projectQuotaInput struct {
	ProjectPath
	Body api.Quota
}

const organisationRoute = "/organisations/{organisation}"

func (s *server) routeOrganisations() {
	route(s, huma.Operation{OperationID: "getUsage", Method: http.MethodGet, Path: "/usage", Summary: "Describe the key's project and organisation, with their quotas and usage"},
		func(ctx context.Context, caller controlplane.Caller, _ *struct{}) (*body[api.Standing], error) {
			return reply(s.service.Usage(ctx, caller))
		})
	route(s, huma.Operation{OperationID: "createOrganisation", Method: http.MethodPost, Path: "/organisations", DefaultStatus: http.StatusCreated, Summary: "Make an organisation"},
		func(ctx context.Context, caller controlplane.Caller, in *createOrganisationInput) (*body[api.Organisation], error) {
			return reply(s.service.CreateOrganisation(ctx, in.on(caller), in.Body))
		})
	route(s, huma.Operation{OperationID: "listOrganisations", Method: http.MethodGet, Path: "/organisations", Summary: "List the organisations that the key may know of, by name"},
		func(ctx context.Context, caller controlplane.Caller, in *Paging) (*body[api.Page[api.Organisation]], error) {
			return reply(s.service.Organisations(ctx, caller, in.Cursor, in.Limit))
		})
	route(s, huma.Operation{OperationID: "getOrganisation", Method: http.MethodGet, Path: organisationRoute, Summary: "Describe an organisation, with its quota and usage"},
		func(ctx context.Context, caller controlplane.Caller, in *OrganisationPath) (*body[api.Organisation], error) {
			return reply(s.service.Organisation(ctx, caller, in.Organisation))
		})
	route(s, huma.Operation{OperationID: "setOrganisationQuota", Method: http.MethodPut, Path: organisationRoute + "/quota", Summary: "Replace an organisation's quota"},
		func(ctx context.Context, caller controlplane.Caller, in *organisationQuotaInput) (*body[api.Organisation], error) {
			if err := s.service.SetQuota(ctx, caller, in.Organisation, "", in.Body); err != nil {
				return nil, err
			}
			return reply(s.service.Organisation(ctx, caller, in.Organisation))
		})
	route(s, huma.Operation{OperationID: "deleteOrganisation", Method: http.MethodDelete, Path: organisationRoute, Summary: "Delete an organisation that is empty"},
		func(ctx context.Context, caller controlplane.Caller, in *OrganisationPath) (*struct{}, error) {
			return nil, s.service.DeleteTenant(ctx, caller, in.Organisation, "")
		})
}

func (s *server) routeProjects() {
	const projects, project = organisationRoute + "/projects", organisationRoute + "/projects/{project}"
	route(s, huma.Operation{OperationID: "createProject", Method: http.MethodPost, Path: projects, DefaultStatus: http.StatusCreated, Summary: "Make a project"},
		func(ctx context.Context, caller controlplane.Caller, in *createProjectInput) (*body[api.Project], error) {
			return reply(s.service.CreateProject(ctx, in.on(caller), in.Organisation, in.Body))
		})
	route(s, huma.Operation{OperationID: "listProjects", Method: http.MethodGet, Path: projects, Summary: "List the projects that the key may know of, by name"},
		func(ctx context.Context, caller controlplane.Caller, in *projectsInput) (*body[api.Page[api.Project]], error) {
			return reply(s.service.Projects(ctx, caller, in.Organisation, in.Cursor, in.Limit))
		})
	route(s, huma.Operation{OperationID: "getProject", Method: http.MethodGet, Path: project, Summary: "Describe a project, with its quota and usage"},
		func(ctx context.Context, caller controlplane.Caller, in *ProjectPath) (*body[api.Project], error) {
			return reply(s.service.Project(ctx, caller, in.Organisation, in.Project))
		})
	route(s, huma.Operation{OperationID: "setProjectQuota", Method: http.MethodPut, Path: project + "/quota", Summary: "Replace a project's quota; its organisation's holds too"},
		func(ctx context.Context, caller controlplane.Caller, in *projectQuotaInput) (*body[api.Project], error) {
			if err := s.service.SetQuota(ctx, caller, in.Organisation, in.Project, in.Body); err != nil {
				return nil, err
			}
			return reply(s.service.Project(ctx, caller, in.Organisation, in.Project))
		})
	route(s, huma.Operation{OperationID: "deleteProject", Method: http.MethodDelete, Path: project, Summary: "Delete a project that is empty"},
		func(ctx context.Context, caller controlplane.Caller, in *ProjectPath) (*struct{}, error) {
			return nil, s.service.DeleteTenant(ctx, caller, in.Organisation, in.Project)
		})
}
