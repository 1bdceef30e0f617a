package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	// grantLife is more than a grant lasts. Until then one could still make an entity.
	grantLife = 90 * time.Second
	// maxVaultWrites keeps a slow Vault from holding all of the database's connections.
	maxVaultWrites = 4
)

// writingVault is for work that calls Vault within a transaction.
func (s *Service) writingVault(ctx context.Context, work func() error) error {
	if err := s.vaultWrites.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.vaultWrites.Release(1)
	return work()
}

func (s *Service) purge(ctx context.Context, key store.CredentialKey) error {
	return s.writingVault(ctx, func() error {
		return s.store.Purge(ctx, key, func() error { return s.vault.Delete(ctx, vaultScope(key.Owner), key.Name) })
	})
}

// leaveVault removes a deleted sandbox's token, entity, credentials and header rules. Whatever
// fails here, sweepVault finishes.
func (s *Service) leaveVault(ctx context.Context, row store.Sandbox) {
	ctx, cancel := context.WithTimeout(ctx, enforcePatience)
	defer cancel()
	if row.Network != nil && row.Host != "" {
		_ = s.fleet.Gateway(row.Host).Cut(ctx, row.Ref())
		if granted, _ := s.store.HasIdentity(ctx, row.ID); granted {
			_ = s.vault.Forget(ctx, row.ID)
		}
	}
	keys, _ := s.store.RetireCredentials(ctx, row.ID)
	for _, key := range keys {
		_ = s.purge(ctx, key)
	}
	s.dropHeaders(ctx, row.Project, row.Network)
}

func (s *Service) sweepVault(ctx context.Context) error {
	if _, err := s.store.RetireCredentials(ctx, ""); err != nil {
		return err
	}
	keys, err := s.store.Unpurged(ctx)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := s.purge(ctx, key); err != nil {
			return err
		}
	}
	if err := errors.Join(s.sweepSecrets(ctx), s.sweepHeaders(ctx)); err != nil {
		return err
	}
	ids, err := s.store.EndedIdentities(ctx, grantLife)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := s.vault.Forget(ctx, id); err != nil {
			return err
		}
		if err := s.store.DropIdentity(ctx, id, grantLife); err != nil {
			return err
		}
	}
	return nil
}
