package controlplane

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/registry"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const maxLogins = 100

// by starts the audit event of a change that the caller makes.
func (c Caller) by() store.Change { return store.Change{Tenant: c.Tenant, Actor: c.KeyID} }

// SetRegistryLogin keeps a login that the project's pulls from that host then use.
func (s *Service) SetRegistryLogin(ctx context.Context, caller Caller, host string, login api.RegistryLogin) (api.Registry, error) {
	host, err := registry.Host(host)
	if err = cmp.Or(err, checkText("username", login.Username)); err != nil {
		return api.Registry{}, err
	}
	box, err := s.loginCipher(ctx, caller.Project)
	if err != nil {
		return api.Registry{}, err
	}
	return s.store.SetLogin(ctx, caller.by(), host, store.Login{Username: login.Username, Password: box.Seal(nil, nil, []byte(login.Password), []byte(host))}, maxLogins)
}

// Registries lists the project's logins, without their passwords.
func (s *Service) Registries(ctx context.Context, caller Caller) ([]api.Registry, error) {
	return s.store.Registries(ctx, caller.Project)
}

// DeleteRegistryLogin leaves what has been built with it.
func (s *Service) DeleteRegistryLogin(ctx context.Context, caller Caller, host string) error {
	host, err := registry.Host(host)
	if err == nil {
		err = s.store.DeleteLogin(ctx, caller.by(), host)
	}
	if errors.Is(err, store.ErrNotFound) {
		return api.Problemf(api.CodeCredentialNotFound, "this project has no login for %s", host)
	}
	return err
}

func (s *Service) loginCipher(ctx context.Context, project store.ProjectID) (cipher.AEAD, error) {
	// Hosts are lent the snapshot key, and never see the database.
	key, err := s.snapshotKey(ctx, project)
	if err == nil {
		key, err = hkdf.Key(sha256.New, key, nil, "registry logins", 32)
	}
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (s *Service) puller(ctx context.Context, project store.ProjectID) (registry.Puller, error) {
	name, err := s.store.ProjectName(ctx, project)
	return registry.Puller{Network: s.upstream, Project: name, Login: func(ctx context.Context, host string) (api.RegistryLogin, error) {
		login, err := s.store.Login(ctx, project, host)
		if errors.Is(err, store.ErrNotFound) {
			return api.RegistryLogin{}, nil
		}
		var box cipher.AEAD
		if err == nil {
			box, err = s.loginCipher(ctx, project)
		}
		if err == nil {
			login.Password, err = box.Open(nil, nil, login.Password, []byte(host))
		}
		return api.RegistryLogin{Username: login.Username, Password: string(login.Password)}, err
	}}, err
}
