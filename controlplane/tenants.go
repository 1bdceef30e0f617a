package controlplane

import (
	"cmp"
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// sight is the tenants that the caller may know of, with 0 for any.
func (c Caller) sight() store.Tenant {
	switch c.Role {
	case api.RoleOperator:
		return store.Tenant{}
	case api.RoleAdmin:
		return store.Tenant{Org: c.Org}
	default:
		return c.Tenant
	}
}

// tenant finds a project, or with "" an organisation. An organisation of "" is the caller's.
func (s *Service) tenant(ctx context.Context, caller Caller, organisation, project string) (store.Tenant, error) {
	return s.tenantWithin(ctx, caller, store.Sight{Tenant: caller.sight()}, organisation, project)
}

func (s *Service) tenantWithin(ctx context.Context, caller Caller, sight store.Sight, organisation, project string) (store.Tenant, error) {
	err := cmp.Or(checkText("an organisation's name", organisation), checkText("a project's name", project))
	if err == nil && organisation == "" {
		var own api.Key
		own, err = s.WhoAmI(ctx, caller)
		organisation = own.Organisation
	}
	if err != nil {
		return store.Tenant{}, err
	}
	return s.store.TenantWithin(ctx, sight, organisation, project)
}

// projectOrOwn is the caller's project unless another is named.
func (s *Service) projectOrOwn(ctx context.Context, caller Caller, organisation, project string) (store.Tenant, error) {
	if organisation+project == "" {
		return caller.Tenant, nil
	}
	tenant, err := s.tenant(ctx, caller, organisation, project)
	switch {
	case err != nil || project != "":
		return tenant, err
	case tenant.Org == caller.Org:
		return caller.Tenant, nil
	default:
		return tenant, invalid("name a project of the organisation %q", organisation)
	}
}

// managed finds a project for its organisation's admin, or with "" an organisation for an operator.
func (s *Service) managed(ctx context.Context, caller Caller, organisation, project string) (store.Tenant, error) {
	refusal := caller.require(api.RoleAdmin, "changing a project")
	if project == "" {
		refusal = caller.require(api.RoleOperator, "changing an organisation")
	}
	if refusal != nil {
		return store.Tenant{}, refusal
	}
	return s.tenant(ctx, caller, organisation, project)
}

// CreateOrganisation makes one with no project.
func (s *Service) CreateOrganisation(ctx context.Context, caller Caller, create api.CreateTenant) (api.Organisation, error) {
	err := caller.require(api.RoleOperator, "making an organisation")
	if err == nil {
		err = s.store.CreateTenant(ctx, 0, create, caller.KeyID, caller.attempt("organisation", create))
	}
	if err != nil {
		return api.Organisation{}, err
	}
	return s.Organisation(ctx, caller, create.Name)
}

// CreateProject makes one with no key.
func (s *Service) CreateProject(ctx context.Context, caller Caller, organisation string, create api.CreateTenant) (api.Project, error) {
	tenant, err := s.tenant(ctx, caller, organisation, "")
	if err = cmp.Or(caller.require(api.RoleAdmin, "making a project"), err); err == nil {
		err = s.store.CreateTenant(ctx, tenant.Org, create, caller.KeyID, caller.attempt("project", organisation, create))
	}
	if err != nil {
		return api.Project{}, err
	}
	return s.Project(ctx, caller, organisation, create.Name)
}

// Organisations returns a page of those that the caller may know of, by name.
func (s *Service) Organisations(ctx context.Context, caller Caller, cursor string, limit int) (page api.Page[api.Organisation], err error) {
	var after string
	if err := readCursor(cursor, &after); err != nil {
		return page, err
	}
	rows, err := s.store.Organisations(ctx, caller.sight().Org, after, limit+1)
	return pageOf(rows, limit, func(last api.Organisation) any { return last.Name }), err
}

// Projects returns a page of those of an organisation's that the caller may know of, by name.
func (s *Service) Projects(ctx context.Context, caller Caller, organisation, cursor string, limit int) (page api.Page[api.Project], err error) {
	var after string
	tenant, err := s.tenant(ctx, caller, organisation, "")
	if err = cmp.Or(err, readCursor(cursor, &after)); err != nil {
		return page, err
	}
	tenant.Project = caller.sight().Project
	rows, err := s.store.Projects(ctx, tenant, after, limit+1)
	return pageOf(rows, limit, func(last api.Project) any { return last.Name }), err
}

// Organisation describes one, with its quota and usage.
func (s *Service) Organisation(ctx context.Context, caller Caller, name string) (api.Organisation, error) {
	tenant, err := s.tenant(ctx, caller, name, "")
	if err != nil {
		return api.Organisation{}, err
	}
	return s.store.Organisation(ctx, tenant.Org)
}

// Project describes one, with its quota and usage.
func (s *Service) Project(ctx context.Context, caller Caller, organisation, name string) (api.Project, error) {
	tenant, err := s.projectOrOwn(ctx, caller, organisation, name)
	if err != nil {
		return api.Project{}, err
	}
	return s.store.Project(ctx, tenant)
}

// Usage describes the caller's project and its organisation.
func (s *Service) Usage(ctx context.Context, caller Caller) (standing api.Standing, err error) {
	if standing.Organisation, err = s.store.Organisation(ctx, caller.Org); err == nil {
		standing.Project, err = s.store.Project(ctx, caller.Tenant)
	}
	return standing, err
}

// SetQuota replaces a project's, or with "" an organisation's.
func (s *Service) SetQuota(ctx context.Context, caller Caller, organisation, project string, quota api.Quota) error {
	tenant, err := s.managed(ctx, caller, organisation, project)
	if err != nil {
		return err
	}
	return s.store.SetQuota(ctx, tenant, quota, caller.KeyID)
}

// DeleteTenant deletes an empty project, or with "" an empty organisation.
func (s *Service) DeleteTenant(ctx context.Context, caller Caller, organisation, project string) error {
	tenant, err := s.managed(ctx, caller, organisation, project)
	if err != nil {
		return err
	}
	return s.store.DeleteTenant(ctx, tenant, caller.KeyID)
}

// checkSize refuses a sandbox that is over the quota by itself, which no host's room would mend.
func (c Caller) checkSize(size api.Resources) error {
	if limit := c.MemoryQuotaMB; limit != nil && int64(size.MemoryMB) > *limit {
		return api.Problemf(api.CodeQuotaExceeded, "the quota of memory_mb is %d, and this sandbox alone needs %d; ask for less", *limit, size.MemoryMB)
	}
	return nil
}
