package vaultinject

import (
	"context"
	"maps"
	"sync"
	"time"
)

// Session holds one sandbox's Vault token, and what has been read with it. It is
// safe for concurrent use.
type Session struct {
	injector *Injector
	// loginTurn is held across a login.
	loginTurn chan struct{}
	traces    traces

	mu     sync.Mutex
	closed bool
	// token is nil before Login, and once it has died.
	token    *token
	loggedIn time.Time
	// regrantAt, unless it is zero, is when to log in again despite a working token.
	regrantAt time.Time
	// entries has the credentials of the last Keep, and is nil before the first.
	entries map[address]*entry
	windows map[address]*window
}

// Keep sets the credentials that Inject may use. It drops at once what is cached of
// those that are gone or have another Version, and revokes their leases in the
// background. Call it before Login, so that a grant in hand serves a new Vault path.
func (s *Session) Keep(credentials []*Credential) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	kept := make(map[address]*entry, len(credentials))
	for _, c := range credentials {
		a := c.address()
		if e := s.entries[a]; e != nil && e.version == c.Version {
			kept[a] = e
			continue
		}
		kept[a] = newEntry(a, c.Version)
		if c.Terms.Vault != nil && s.entries != nil {
			// The path may have been granted since the last login.
			s.regrantAt = time.Now()
		}
	}
	for a, e := range s.entries {
		if kept[a] != e {
			e.drop()
		}
	}
	if s.token != nil && s.token.lineage.outgrown(s.entries, kept) {
		s.regrantAt = time.Now()
	}
	s.entries = kept
	maps.DeleteFunc(s.windows, func(a address, _ *window) bool { return kept[a] == nil })
}

// resetEntries drops what is cached of the chosen credentials. The caller holds mu.
func (s *Session) resetEntries(chosen func(*entry) bool) {
	for a, e := range s.entries {
		if chosen(e) {
			e.drop()
			s.entries[a] = newEntry(a, e.version)
		}
	}
}

// Close revokes the token, and with it every lease. It is idempotent. If ctx ends
// or Vault is slow it returns early, and the work goes on. If Vault is down, the
// token expires by itself.
func (s *Session) Close(ctx context.Context) {
	s.mu.Lock()
	t := s.token
	s.closed = true
	s.setToken(nil)
	s.mu.Unlock()

	done := make(chan struct{})
	go func() {
		defer close(done)
		// A login under way sees closed, and revokes its own token before its turn ends.
		s.loginTurn <- struct{}{}
		defer func() { <-s.loginTurn }()
		if t != nil {
			s.revoke(t)
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(s.injector.timing.call):
	}
}
