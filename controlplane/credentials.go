package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// owner resolves the scope that a request names.
func (s *Service) owner(ctx context.Context, caller Caller, asked api.Owner) (store.Owner, error) {
	owner := store.Owner{Tenant: caller.within(asked.Scope), UserID: asked.UserID, Sandbox: asked.Sandbox}
	switch {
	case asked.UserID != "" && asked.Sandbox != "":
		return owner, invalid("give user_id or sandbox, and not both")
	case asked.Scope != "" && asked.Scope != owner.Kind():
		return owner, invalid("the scope user goes with user_id, sandbox with sandbox, and org and project with neither")
	case asked.Sandbox != "":
		_, err := s.owned(ctx, caller, asked.Sandbox)
		return owner, err
	default:
		return owner, checkText("user_id", asked.UserID)
	}
}

func (s *Service) credentialKey(ctx context.Context, caller Caller, asked api.Owner, name string) (store.CredentialKey, error) {
	owner, err := s.owner(ctx, caller, asked)
	if nameErr := vaultinject.CheckName(name); err == nil && nameErr != nil {
		err = invalid("%v", nameErr)
	}
	return store.CredentialKey{Owner: owner, Name: name}, err
}

// changing refuses a member key the organisation's credentials, which other projects use.
func changing(caller Caller, key store.CredentialKey, action string) (store.Change, error) {
	change := store.Change{
		Tenant: key.Tenant, Actor: caller.KeyID, Action: action, Detail: "scope " + string(key.Kind()),
		Sandbox: key.Sandbox, UserID: key.UserID, Credential: key.Name,
	}
	if key.Kind() == api.ScopeOrg {
		return change, caller.require(api.RoleAdmin, "changing an organisation's credentials")
	}
	return change, nil
}

// SetCredential stores a value in Vault, and returns once the sandboxes that list it use it.
func (s *Service) SetCredential(ctx context.Context, caller Caller, asked api.Owner, name string, set api.SetCredential) (api.Credential, error) {
	key, err := s.credentialKey(ctx, caller, asked, name)
	change, adminErr := changing(caller, key, "credential.set")
	set, checkErr := vaultinject.Check(set)
	tenant := vaultTenant(key.Owner)
	if err = cmp.Or(err, adminErr, checkErr); err == nil && key.Sandbox != "" {
		tenant.UserID, err = s.userOf(ctx, key.Sandbox)
	}
	if !caller.Role.AtLeast(api.RoleAdmin) {
		// Or a member could bind the organisation's Vault paths to a host of its own.
		tenant.Org = 0
	}
	if err != nil {
		return api.Credential{}, err
	}
	var hosts []string
	for _, binding := range set.Bindings {
		hosts = append(hosts, binding.Host)
	}
	change.Detail += fmt.Sprintf(", for %s", strings.Join(hosts, ", "))

	var row store.Credential
	err = s.writingVault(ctx, func() (err error) {
		row, err = s.store.SetCredential(s.life, key, set.Terms, change, func() error {
			return s.vault.Put(s.life, tenant, key.Kind(), name, set)
		})
		return err
	})
	if err != nil {
		return api.Credential{}, err
	}
	return describeCredential(row), s.enforceWithin(key.Owner, name)
}

// userOf refuses a sandbox that can no longer be given a credential.
func (s *Service) userOf(ctx context.Context, id string) (string, error) {
	row, err := s.store.Sandbox(ctx, id)
	if err == nil && (row.State == api.StateDeleting || row.State == api.StateDeleted) {
		err = notRunning(row)
	}
	return row.UserID, err
}

// DeleteCredential returns once the requests that carry it are closed. It may be repeated.
func (s *Service) DeleteCredential(ctx context.Context, caller Caller, asked api.Owner, name string) error {
	key, err := s.credentialKey(ctx, caller, asked, name)
	change, adminErr := changing(caller, key, "credential.delete")
	if err = cmp.Or(err, adminErr); err != nil {
		return err
	}
	// A name that never existed is refused, since a typo must not look like a revocation.
	if err := s.store.DeleteCredential(ctx, key, change); err != nil {
		return credentialError(key, err)
	}
	if err := s.enforceWithin(key.Owner, name); err != nil {
		return err
	}
	// If Vault is down, the leader purges it later.
	_ = s.purge(s.life, key)
	return nil
}

func credentialError(key store.CredentialKey, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return api.Problemf(api.CodeCredentialNotFound, "there is no credential %q in the scope %s", key.Name, key.Kind())
	}
	return err
}

// Credential describes one credential of one scope.
func (s *Service) Credential(ctx context.Context, caller Caller, asked api.Owner, name string) (api.Credential, error) {
	key, err := s.credentialKey(ctx, caller, asked, name)
	if err != nil {
		return api.Credential{}, err
	}
	row, err := s.store.Credential(ctx, key)
	return describeCredential(row), credentialError(key, err)
}

// Credentials lists one scope's credentials by name, or with a zero owner all that the project can use.
func (s *Service) Credentials(ctx context.Context, caller Caller, asked api.Owner, cursor string, limit int) (page api.Page[api.Credential], err error) {
	owner, err := s.owner(ctx, caller, asked)
	var after store.CredentialKey
	if err = cmp.Or(err, readCursor(cursor, &after)); err != nil {
		return page, err
	}
	only := &owner
	if asked == (api.Owner{}) {
		only = nil
	}
	rows, err := s.store.Credentials(ctx, only, after, caller.Tenant, limit+1)
	return describePage(rows, limit, func(last store.Credential) any { return last.CredentialKey }, describeCredential), err
}

func describeCredential(row store.Credential) api.Credential {
	return api.Credential{Name: row.Name, Scope: row.Kind(), UserID: row.UserID, Sandbox: row.Sandbox, Terms: row.Terms, UpdatedAt: row.UpdatedAt.UTC()}
}
