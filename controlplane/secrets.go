package controlplane

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// Secret describes a project's named value. Unlike a credential it has no bindings,
// and goes wherever a sandbox's header rules say.
type Secret = store.Secret

func projectScope(project store.ProjectID) vaultinject.Scope {
	return vaultScope(store.Owner{Tenant: store.Tenant{Project: project}})
}

func secretChange(caller Caller, action, name string) store.Change {
	return store.Change{Tenant: caller.Tenant, Actor: caller.KeyID, Action: action, Credential: vaultinject.SecretLabel(name)}
}

// errNoSecret does not quote the name, which by a slip may be the value.
var errNoSecret = api.Problemf(api.CodeSecretNotFound, "this project has no secret with that id or name")

// CreateSecret returns once any sandboxes whose rules name it use it.
func (s *Service) CreateSecret(ctx context.Context, caller Caller, name string, value vaultinject.Secret, metadata map[string]string) (row Secret, _ error) {
	name, nameErr := vaultinject.SecretName(name)
	if strings.HasPrefix(name, store.SecretPrefix) {
		nameErr = invalid("a secret's name cannot start with %s, as ids do", store.SecretPrefix)
	}
	value, valueErr := vaultinject.CheckSecret(value)
	if err := cmp.Or(nameErr, valueErr, checkMetadata(metadata)); err != nil {
		return row, err
	}
	key := store.SecretKey{Project: caller.Project, Name: name}
	err := s.writingVault(ctx, func() (err error) {
		row, err = s.store.CreateSecret(s.life, key, metadata, secretChange(caller, "secret.create", name), func() error {
			return s.vault.PutSecret(s.life, projectScope(key.Project), name, value)
		})
		return err
	})
	if errors.Is(err, store.ErrConflict) {
		return row, api.Problemf(api.CodeSecretExists, "this project already has a secret %q; update it, or choose another name", name)
	} else if err != nil {
		return row, err
	}
	return row, s.enforceSecret(key)
}

// UpdateSecret returns once the sandboxes that use it have the new value. Nil metadata keeps the old.
func (s *Service) UpdateSecret(ctx context.Context, caller Caller, idOrName string, value vaultinject.Secret, metadata map[string]string) (Secret, error) {
	row, err := s.Secret(ctx, caller, idOrName)
	value, valueErr := vaultinject.CheckSecret(value)
	if err = cmp.Or(err, valueErr, checkMetadata(metadata)); err != nil {
		return row, err
	}
	key := row.SecretKey
	err = s.writingVault(ctx, func() (err error) {
		row, err = s.store.UpdateSecret(s.life, row.ID, metadata, secretChange(caller, "secret.update", key.Name), func() error {
			return s.vault.PutSecret(s.life, projectScope(key.Project), key.Name, value)
		})
		return err
	})
	if errors.Is(err, store.ErrConflict) {
		return row, errNoSecret
	} else if err != nil {
		return row, err
	}
	return row, s.enforceSecret(key)
}

// DeleteSecret returns once the requests that carry it are closed. A repeat makes
// sure of that before it says that there is no such secret.
func (s *Service) DeleteSecret(ctx context.Context, caller Caller, idOrName string) error {
	row, err := s.findSecret(ctx, caller, idOrName)
	if err != nil {
		return err
	}
	if err = s.store.DeleteSecret(ctx, row.ID, secretChange(caller, "secret.delete", row.Name)); errors.Is(err, store.ErrConflict) {
		return cmp.Or[error](s.enforceSecret(row.SecretKey), errNoSecret)
	} else if err != nil {
		return err
	}
	if err := s.enforceSecret(row.SecretKey); err != nil {
		return err
	}
	// If Vault is down, the leader purges it later.
	_ = s.purgeSecret(s.life, row.SecretKey)
	return nil
}

// Secret describes one of the project's.
func (s *Service) Secret(ctx context.Context, caller Caller, idOrName string) (Secret, error) {
	row, err := s.findSecret(ctx, caller, idOrName)
	if err == nil && !row.Live {
		return Secret{}, errNoSecret
	}
	return row, err
}

func (s *Service) findSecret(ctx context.Context, caller Caller, idOrName string) (Secret, error) {
	idOrName, err := vaultinject.SecretName(idOrName)
	if err != nil {
		return Secret{}, errNoSecret
	}
	row, err := s.store.Secret(ctx, caller.Project, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		return row, errNoSecret
	}
	return row, err
}

// Secrets lists the project's by name.
func (s *Service) Secrets(ctx context.Context, caller Caller, cursor string, limit int) (page api.Page[Secret], err error) {
	var after string
	if err := readCursor(cursor, &after); err != nil {
		return page, err
	}
	rows, err := s.store.Secrets(ctx, caller.Project, after, limit+1)
	return pageOf(rows, limit, func(last Secret) any { return last.Name }), err
}

func (s *Service) enforceSecret(key store.SecretKey) error {
	return s.enforceAll(s.store.UsingSecret(s.life, key))
}

func (s *Service) purgeSecret(ctx context.Context, key store.SecretKey) error {
	return s.writingVault(ctx, func() error {
		return s.store.PurgeSecret(ctx, key, func() error { return s.vault.DeleteSecret(ctx, projectScope(key.Project), key.Name) })
	})
}

func (s *Service) sweepSecrets(ctx context.Context) error {
	keys, err := s.store.UnpurgedSecrets(ctx)
	for i := 0; err == nil && i < len(keys); i++ {
		err = s.purgeSecret(ctx, keys[i])
	}
	return err
}
