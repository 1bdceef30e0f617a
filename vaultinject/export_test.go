package vaultinject

import (
	"context"
	"time"

	vault "github.com/hashicorp/vault/api"
)

// SetCacheLife also lifts the pauses, and waits for Vault as long as a busy machine needs.
func (i *Injector) SetCacheLife(fresh, stale time.Duration) {
	i.timing = timing{fresh: fresh, stale: stale, patience: time.Minute, retry: time.Millisecond, call: time.Minute, mint: time.Minute}
}

func (i *Injector) SetPatience(d time.Duration) { i.timing.patience = d }

func (i *Injector) SetCallTimeout(d time.Duration) { i.timing.call = d }

func (i *Injector) SetRegrant(d time.Duration) { i.timing.regrant = d }

// Age makes what is cached older.
func (s *Session) Age(by time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if e.held != nil {
			older := *e.held
			older.at = older.at.Add(-by)
			e.held = &older
		}
	}
}

// Reading reports whether a read is under way.
func (s *Session) Reading() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if e.flight != nil {
			return true
		}
	}
	return false
}

// Client has the Session's token.
func (s *Session) Client() *vault.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.token.client
}

func (k *Keeper) GrantAt(ctx context.Context, t Tenant, role string, now time.Time) (Secret, error) {
	return k.grantAt(ctx, t, role, now)
}
