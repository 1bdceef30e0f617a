package controlplane

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// standingTokens are sandbox tokens whose secrets the control plane can work out again.
// E2B's SDKs need that: they expect one at each connect, and sign URLs with it.
type standingTokens struct {
	key     atomic.Pointer[tokenKey]
	signers signers
}

type tokenKey []byte

func (k tokenKey) derive(text string) []byte {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// tokenKey calls Vault only until it has once succeeded.
func (s *Service) tokenKey(ctx context.Context) (key tokenKey, err error) {
	if known := s.standing.key.Load(); known != nil {
		return *known, nil
	}
	wrapped, err := s.store.TokenKey(ctx, s.vault.NewTokenKey)
	if err == nil {
		key, err = s.vault.TokenKey(ctx, wrapped)
	}
	if err == nil {
		s.standing.key.Store(&key)
	}
	return key, err
}

// StandingToken is a sandbox's token, which lasts as long as the sandbox and the key that asked for it.
type StandingToken struct {
	Secret string
	// Ports is a lesser secret, which only opens the sandbox's ports, and runs no cell in its code interpreter.
	Ports string
}

// StandingToken returns the same token to the same key each time, unless that has been revoked.
func (s *Service) StandingToken(ctx context.Context, caller Caller, sandbox string) (StandingToken, error) {
	if err := caller.May("createToken", sandbox); err != nil {
		return StandingToken{}, err
	}
	if _, err := s.owned(ctx, caller, sandbox); err != nil {
		return StandingToken{}, err
	}
	key, err := s.tokenKey(ctx)
	if err != nil {
		return StandingToken{}, err
	}
	id, err := s.store.StandingToken(ctx, sandbox, caller.KeyID)
	if errors.Is(err, store.ErrNotFound) {
		var issued api.IssuedKey
		issued, err = s.store.Issue(ctx, caller.Identity, caller.Tenant, store.Grant{Name: "e2b", Role: api.RoleSandbox, Sandbox: sandbox, Derive: key.derive}, store.Attempt{})
		id = issued.ID
	}
	if err != nil {
		return StandingToken{}, err
	}
	return StandingToken{Secret: store.StandingSecret(key.derive(id)), Ports: key.portsSecret(id)}, nil
}

const portsPrefix = "yurt_ports_"

func (k tokenKey) portsSecret(id string) string {
	return portsPrefix + id + "_" + hex.EncodeToString(k.derive("ports " + id)[:24])
}

// standingOf is the id of the token whose Ports secret this is, if it is one.
func (s *Service) standingOf(ctx context.Context, secret string) (string, error) {
	rest, ok := strings.CutPrefix(secret, portsPrefix)
	if !ok {
		return "", nil
	}
	id, _, _ := strings.Cut(rest, "_")
	key, err := s.tokenKey(ctx)
	if err != nil || !hmac.Equal([]byte(secret), []byte(key.portsSecret(id))) {
		return "", err
	}
	return id, nil
}
