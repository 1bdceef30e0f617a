package vaultinject

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/internal/beacon"
)

var errClosed = errors.New("the sandbox's Vault session is closed")

// token is a sandbox's Vault token.
type token struct {
	client  *vault.Client
	entity  string
	lineage lineage
	// groupPolicies are those of the groups that it joined when it was made.
	groupPolicies []string
	// life ends when the Session stops using the token.
	life context.Context
	end  context.CancelFunc
	// reads counts the reads under way, any of which may bring a lease.
	reads sync.WaitGroup
}

// NeedsGrant reports whether Login has work to do: there is no working token, or
// the token may predate a GrantPath that the sandbox needs or a change of ancestors.
func (s *Session) NeedsGrant() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closed && (s.token == nil || !s.regrantAt.IsZero() && !time.Now().Before(s.regrantAt))
}

// Login exchanges the grant for a token, which the Session renews until Close. It
// does nothing unless NeedsGrant or the grant has other ancestors, and fails after Close.
func (s *Session) Login(ctx context.Context, grant Secret) error {
	select {
	case s.loginTurn <- struct{}{}:
		defer func() { <-s.loginTurn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	named, legible := lineageOf(grant)
	if due := s.NeedsGrant() || legible && s.hasOtherAncestors(named); !due {
		return s.errIfClosed()
	}
	// Hanging up halfway would leave a token that nobody can revoke.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.injector.timing.call)
	defer cancel()
	began := time.Now()
	auth, err := exchange(ctx, s.injector.anonymous, s.injector.mounts, sandboxRole, grant)
	if err != nil {
		return unavailable("exchange the sandbox's grant for a token", err)
	}
	t := &token{client: withToken(s.injector.anonymous, auth.ClientToken), entity: auth.EntityID, lineage: named, groupPolicies: auth.IdentityPolicies}
	t.life, t.end = context.WithCancel(context.Background())
	go s.renew(t, began, seconds(auth.LeaseDuration))
	if spare := s.adopt(t); spare != nil {
		s.revoke(spare)
	}
	return s.errIfClosed()
}

func (s *Session) errIfClosed() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	return nil
}

// adopt chooses between a new token and the present one, and returns the other.
// Vault adds a token to groups only at login, and each renewal takes its entity out
// of any other. So a token with new groups must take over, at the cost of the leases.
// So must one with other ancestors: renewing the old would rejoin a lost one's group.
func (s *Session) adopt(t *token) (spare *token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.token
	s.loggedIn, s.regrantAt = time.Now(), time.Time{}
	if s.closed {
		return t
	}
	if old != nil && old.entity == t.entity && old.lineage == t.lineage && !slices.ContainsFunc(t.groupPolicies, func(p string) bool { return !slices.Contains(old.groupPolicies, p) }) {
		s.resetEntries(func(e *entry) bool { return e.held != nil && e.held.refusal != nil })
		return t
	}
	s.setToken(t)
	return old
}

// setToken also drops all that was read with the last token. The caller holds mu.
func (s *Session) setToken(t *token) {
	if s.token != nil {
		s.token.end()
	}
	s.token = t
	s.resetEntries(func(*entry) bool { return true })
}

func (s *Session) bury(t *token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token == t {
		s.setToken(nil)
	}
}

func (s *Session) renew(t *token, renewed time.Time, ttl time.Duration) {
	for wait := ttl / 3; beacon.Sleep(t.life, wait); {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.life, s.injector.timing.call)
		reply, err := t.client.Auth().Token().RenewSelfWithContext(ctx, 0)
		cancel()
		switch {
		case err == nil && reply != nil && reply.Auth != nil && reply.Auth.LeaseDuration > 0:
			renewed, ttl = began, seconds(reply.Auth.LeaseDuration)
			wait = ttl / 3
		case denied(err) || time.Since(renewed) >= ttl:
			s.bury(t)
			return
		default:
			wait = ttl / 30
		}
	}
}

// confirm tells a denied path from a dead token, which Vault answers alike. It
// returns nil if the token works.
func (s *Session) confirm(ctx context.Context, t *token) error {
	_, err := t.client.Auth().Token().LookupSelfWithContext(ctx)
	if denied(err) {
		s.bury(t)
	}
	return err
}

func (s *Session) revoke(t *token) {
	t.end()
	// A lease made after its token was revoked would outlive it.
	t.reads.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), s.injector.timing.call)
	defer cancel()
	if err := t.client.Auth().Token().RevokeSelfWithContext(ctx, ""); err != nil && !denied(err) {
		s.injector.log.Warn("cannot revoke a sandbox's Vault token, which is left to expire", "error", err)
	}
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
