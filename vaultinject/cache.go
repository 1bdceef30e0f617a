package vaultinject

import (
	"context"
	"errors"
	"time"
)

// errSuperseded means that a credential or the token changed while it was in use.
var errSuperseded = errors.New("superseded")

// entry is the cache of one version of a credential, read with one token. It is
// replaced whole, so a read that finishes late fills an entry that nobody consults.
type entry struct {
	address
	version int64
	// life ends when the entry is dropped, which revokes its leases.
	life context.Context
	drop context.CancelFunc

	// The Session's mu guards these.
	held   *reading
	flight *flight
	// failed is when the last read failed, and zero if it did not.
	failed time.Time
}

// flight is a read under way, which all of the sandbox's requests share.
type flight struct {
	began time.Time
	done  chan struct{}
}

func newEntry(a address, version int64) *entry {
	e := &entry{address: a, version: version}
	e.life, e.drop = context.WithCancel(context.Background())
	return e
}

func (r *reading) fresh(t timing) bool {
	return r != nil && time.Since(r.at) < t.fresh && (r.lease == nil || !r.lease.retiring())
}

func (r *reading) usable(t timing) bool {
	return r != nil && time.Since(r.at) < t.stale && (r.lease == nil || r.lease.remaining() > 0)
}

// resolve returns Vault's answer about a credential, from the cache if it can.
func (s *Session) resolve(ctx context.Context, a address) (*entry, *reading, error) {
	timing := s.injector.timing
	s.mu.Lock()
	defer s.mu.Unlock()
	e, t := s.entries[a], s.token
	switch {
	case t == nil:
		return nil, nil, noToken(a.name)
	case e == nil && a.isSecret():
		return nil, nil, forbidden(a.name, "has been deleted")
	case e == nil:
		return nil, nil, forbidden(a.name, "has been taken from this sandbox")
	case e.held.fresh(timing):
		return e, e.held, nil
	case e.flight == nil && time.Since(e.failed) >= timing.retry:
		e.flight = &flight{time.Now(), make(chan struct{})}
		previous := e.held
		t.reads.Go(func() { s.refresh(t, e, previous) })
	}
	if f := e.flight; f != nil {
		var enough <-chan time.Time
		if e.held.usable(timing) || !e.failed.IsZero() {
			enough = time.After(timing.patience - time.Since(f.began))
		}
		s.mu.Unlock()
		select {
		case <-f.done:
		case <-enough:
		case <-e.life.Done():
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	switch {
	case e.life.Err() != nil:
		return nil, nil, errSuperseded
	case !e.held.usable(timing):
		return nil, nil, vaultDown(a.name)
	}
	return e, e.held, nil
}

func (s *Session) refresh(t *token, e *entry, previous *reading) {
	var current *lease
	if previous != nil {
		current = previous.lease
	}
	began := time.Now()
	r, err := s.read(t, e, current)
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		// Refusals are cached too, or a guest could turn each request into a call to Vault.
		r, err = &reading{refusal: refusal}, nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	close(e.flight.done)
	e.flight = nil
	if err != nil {
		if e.failed.IsZero() && e.life.Err() == nil {
			s.injector.log.Warn("cannot read a credential from Vault", "scope", e.scope, "credential", e.name, "error", err)
		}
		e.failed = time.Now()
		return
	}
	r.at, e.held, e.failed = began, r, time.Time{}
	// A lease that was only replaced runs out by itself, for requests still using it.
	if current != nil && (r.lease == nil || r.lease.reference != current.reference) {
		current.drop()
	}
}
