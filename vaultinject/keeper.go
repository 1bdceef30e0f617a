package vaultinject

import (
	"cmp"
	"context"
	"slices"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
)

const documentFormat = 1

// document is a credential as Vault holds it. The terms are beside the value so that
// whoever can change only the database cannot send the value elsewhere.
type document struct {
	Format int `json:"format"`
	// Value is at the top so that `vault kv patch … value=new` rotates it.
	Value string    `json:"value,omitempty"`
	Terms api.Terms `json:"terms,omitzero"`
	// Headers is all that a document of header rules has.
	Headers map[string]map[string]string `json:"headers,omitempty"`
}

// Keeper is the control plane's side of Vault. Its errors are Problems, wrapped with
// their cause for logs.
type Keeper struct {
	client, anonymous *vault.Client
	mounts            Mounts
}

// NewKeeper takes a client whose token has the control policy.
func NewKeeper(client *vault.Client, m Mounts) *Keeper {
	return &Keeper{client: client, anonymous: anonymous(client), mounts: m}
}

// Put stores a credential that has passed Check, in place of any of that name. A
// Vault path must have been granted to its scope, or to a wider one that owner has.
func (k *Keeper) Put(ctx context.Context, owner Tenant, kind api.Scope, name string, set api.SetCredential) error {
	a := address{owner.Scope(kind), name}
	if err := cmp.Or(a.scope.check(), CheckName(name)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if set.Vault != nil {
		scopes := owner.Scopes()
		if err := k.checkGranted(ctx, scopes[slices.Index(scopes, a.scope):], set.Vault.Path); err != nil {
			return err
		}
	}
	return k.write(ctx, a, document{Value: set.Value, Terms: set.Terms}, "credential")
}

// write stores a document. what names it in an error.
func (k *Keeper) write(ctx context.Context, a address, stored document, what string) error {
	stored.Format = documentFormat
	if _, err := k.client.Logical().WriteWithContext(ctx, k.mounts.dataPath(a.secretKey()), object{"data": stored}); err != nil {
		return unavailable("confirm that the "+what+" is stored", err)
	}
	return nil
}

// checkGranted gives an early and clear answer. Vault's policies are what enforce it.
func (k *Keeper) checkGranted(ctx context.Context, scopes []Scope, path string) error {
	for _, scope := range scopes {
		paths, err := GrantedPaths(ctx, k.client, k.mounts, scope)
		if err != nil {
			return unavailable("check the Vault path", err)
		}
		if slices.ContainsFunc(paths, func(granted string) bool { return covers(granted, path) }) {
			return nil
		}
	}
	return api.Problemf(api.CodeForbidden, "the Vault path %s has not been granted to this scope; an operator can do so with `yurt vault grant`, and only an admin key can use the organisation's grants", path)
}

// Delete destroys a credential and its rate limit's counter. It is idempotent.
func (k *Keeper) Delete(ctx context.Context, scope Scope, name string) error {
	if err := cmp.Or(scope.check(), CheckName(name)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	a := address{scope, name}
	for _, key := range []string{a.secretKey(), a.counterKey()} {
		if _, err := k.client.Logical().DeleteWithContext(ctx, k.mounts.metadataPath(key)); err != nil {
			return unavailable("delete the credential", err)
		}
	}
	return nil
}
