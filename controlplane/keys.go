package controlplane

import (
	"cmp"
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// WhoAmI describes the caller's own key or token.
func (s *Service) WhoAmI(ctx context.Context, caller Caller) (api.Key, error) {
	return s.store.Key(ctx, caller.KeyID)
}

// CreateKey makes a key that can do no more than the caller's, and for no longer.
func (s *Service) CreateKey(ctx context.Context, caller Caller, create api.CreateKey) (api.IssuedKey, error) {
	grant := store.Grant{Name: create.Name, Role: cmp.Or(create.Role, api.RoleMember), TTL: wholeSeconds(create.TTLSeconds)}
	if err := cmp.Or(caller.require(api.RoleAdmin, "making a key"), caller.require(grant.Role, "making a key of that role")); err != nil {
		return api.IssuedKey{}, err
	}
	tenant, err := s.projectOrOwn(ctx, caller, create.Organisation, create.Project)
	if err != nil {
		return api.IssuedKey{}, err
	}
	// Another key that repeats the request must not get this one's answer.
	return s.store.Issue(ctx, caller.Identity, tenant, grant, caller.attempt("key", caller.KeyID, create))
}

// Keys returns a page of the keys that the caller manages, newest first. Either name narrows it.
func (s *Service) Keys(ctx context.Context, caller Caller, organisation, project, cursor string, limit int) (page api.Page[api.Key], err error) {
	tenant, before := caller.sight(), newest()
	if err = cmp.Or(caller.require(api.RoleAdmin, "listing keys"), readCursor(cursor, &before)); err == nil && organisation+project != "" {
		tenant, err = s.tenant(ctx, caller, organisation, project)
	}
	if err != nil {
		return page, err
	}
	keys, err := s.store.Keys(ctx, tenant, before.At, before.ID, limit+1)
	return pageOf(keys, limit, func(last api.Key) any { return moment{last.CreatedAt, last.ID} }), err
}

// Key describes one of the keys that the caller manages.
func (s *Service) Key(ctx context.Context, caller Caller, id string) (api.Key, error) {
	if err := cmp.Or(caller.require(api.RoleAdmin, "managing a key"), checkText("a key's id", id)); err != nil {
		return api.Key{}, err
	}
	return s.store.KeyWithin(ctx, caller.sight(), id)
}

// RevokeKey ends a key of no higher a role than the caller's, and the tokens that it made.
func (s *Service) RevokeKey(ctx context.Context, caller Caller, id string) error {
	key, err := s.Key(ctx, caller, id)
	if err = cmp.Or(err, caller.require(key.Role, "revoking that key")); err != nil {
		return err
	}
	return s.store.Revoke(ctx, "", id, caller.KeyID)
}

// CreateToken makes a token for one sandbox. It ends with that, and with the caller's key.
func (s *Service) CreateToken(ctx context.Context, caller Caller, sandbox string, create api.CreateToken) (api.IssuedToken, error) {
	if caller.Sandbox != "" {
		return api.IssuedToken{}, caller.May("createToken", sandbox)
	}
	if _, err := s.owned(ctx, caller, sandbox); err != nil {
		return api.IssuedToken{}, err
	}
	grant := store.Grant{Name: create.Name, Role: api.RoleSandbox, TTL: wholeSeconds(create.TTLSeconds), Sandbox: sandbox, RequestsPerMinute: create.RequestsPerMinute}
	issued, err := s.store.Issue(ctx, caller.Identity, caller.Tenant, grant, caller.attempt("token", caller.KeyID, sandbox, create))
	return api.IssuedToken(issued), err
}

// Tokens lists a sandbox's tokens that still work.
func (s *Service) Tokens(ctx context.Context, caller Caller, sandbox string) ([]api.Key, error) {
	if _, err := s.owned(ctx, caller, sandbox); err != nil {
		return nil, err
	}
	return s.store.Tokens(ctx, sandbox)
}

// RevokeToken ends one of a sandbox's tokens.
func (s *Service) RevokeToken(ctx context.Context, caller Caller, sandbox, id string) error {
	_, err := s.owned(ctx, caller, sandbox)
	if err = cmp.Or(err, checkText("a token's id", id)); err != nil {
		return err
	}
	return s.store.Revoke(ctx, sandbox, id, caller.KeyID)
}
