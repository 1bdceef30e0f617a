package controlplane

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// within is the caller's project, or for api.ScopeOrg its organisation.
func (c Caller) within(scope api.Scope) store.Tenant {
	if scope == api.ScopeOrg {
		return store.Tenant{Org: c.Org}
	}
	return c.Tenant
}

// Ceiling is the zero Ceiling, which limits nothing, if none is set.
func (s *Service) Ceiling(ctx context.Context, caller Caller, scope api.Scope) (api.Ceiling, error) {
	ceiling, err := s.store.Ceiling(ctx, caller.within(scope))
	if ceiling == nil {
		return api.Ceiling{}, err
	}
	return *ceiling, nil
}

// SetCeiling returns once every running sandbox beneath it is held to it.
func (s *Service) SetCeiling(ctx context.Context, caller Caller, scope api.Scope, ceiling api.Ceiling) (_ api.Ceiling, err error) {
	if err := caller.require(api.RoleAdmin, "changing a ceiling"); err != nil {
		return ceiling, err
	}
	if ceiling.Allow, ceiling.Deny, err = standardLists(ceiling.Allow, ceiling.Deny); err != nil {
		return ceiling, err
	}
	change, stored := store.Change{Tenant: caller.within(scope), Actor: caller.KeyID, Action: "ceiling.set", Detail: asJSON(ceiling)}, &ceiling
	if ceiling.Allow == nil && len(ceiling.Deny) == 0 {
		change.Action, change.Detail, stored = "ceiling.delete", "", nil
	}
	if err := s.store.SetCeiling(ctx, stored, change); err != nil {
		return ceiling, err
	}
	return ceiling, s.enforceWithin(store.Owner{Tenant: change.Tenant}, "")
}
