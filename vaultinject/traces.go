package vaultinject

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/internal/policy"
)

// Only a change to a credential can reach these bounds. A guest cannot push a value
// out, since destinations are remembered by binding and not by the name it asked for.
const (
	maxTrails      = 256
	maxTrailValues = 4
	maxTrailRules  = 2 * max(maxBindings, maxHeaderHosts)
)

// traces remembers what has been sent, for as long as the Session lasts: an origin
// may echo a secret long after it has left the cache.
type traces struct {
	mu              sync.Mutex
	trails, headers []*trail
}

// trail is where one credential went, and with which values.
type trail struct {
	address address
	rules   []policy.Rule
	values  []*sentValue
	// hosts is set, in place of those two, for header rules.
	hosts []hostRule
	// learned is the last version whose every binding is in the trail, or nil.
	learned *int64
}

type sentValue struct {
	value      Secret
	basicPairs []Secret
}

// touch moves the item that matches, or else fallback, to the end of a bounded list.
func touch[T any](list *[]T, limit int, fallback T, matches func(T) bool) T {
	item := fallback
	if i := slices.IndexFunc(*list, matches); i >= 0 {
		item = (*list)[i]
		*list = slices.Delete(*list, i, i+1)
	} else if len(*list) == limit {
		*list = slices.Delete(*list, 0, 1)
	}
	*list = append(*list, item)
	return item
}

// trailOf needs mu to be held.
func (all *traces) trailOf(a address) *trail {
	if a.isHeaders() {
		// Each change to header rules has a new address, and counts as a new value.
		return touch(&all.headers, maxTrailValues, &trail{address: a}, func(t *trail) bool { return t.address == a })
	}
	return touch(&all.trails, maxTrails, &trail{address: a}, func(t *trail) bool { return t.address == a })
}

func (all *traces) add(a address, b binding, held *reading) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.trailOf(a).add(b, held)
}

func (all *traces) learn(c *Credential, e *entry, held *reading) {
	all.mu.Lock()
	defer all.mu.Unlock()
	t := all.trailOf(e.address)
	t.learned = new(e.version)
	bindings := held.bindings
	if len(bindings) == 0 {
		bindings = c.bindings
	}
	for _, b := range bindings {
		t.add(b, held)
	}
}

func (all *traces) knows(c *Credential) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.ContainsFunc(slices.Concat(all.trails, all.headers), func(t *trail) bool {
		// A secret goes to other hosts when the rules change, though its version does not.
		return t.address == c.address() && t.learned != nil && *t.learned == c.Version &&
			(!t.address.isSecret() || !slices.ContainsFunc(c.bindings, func(b binding) bool { return !slices.ContainsFunc(t.rules, b.hasHostOf) }))
	})
}

func (b binding) hasHostOf(r policy.Rule) bool { return r.Entry().Host == b.rule.Entry().Host }

func (t *trail) add(b binding, held *reading) {
	if t.address.isHeaders() {
		t.hosts = held.hosts
		return
	}
	touch(&t.rules, maxTrailRules, b.rule, b.hasHostOf)
	value := held.value
	if len(value.Reveal()) < minValueBytes {
		return
	}
	sent := touch(&t.values, maxTrailValues, &sentValue{value: value}, func(v *sentValue) bool { return v.value.Reveal() == value.Reveal() })
	if pair := b.basicPair(value); pair != "" {
		touch(&sent.basicPairs, maxBindings, NewSecret(pair), func(p Secret) bool { return p.Reveal() == pair })
	}
}

// Learn adds to Traces the credentials that cover a host on any port, since a reply
// may echo what is injected later, or was before this Session. It counts against no
// limit, and gives up on a Vault that is slow or down.
func (s *Session) Learn(ctx context.Context, host policy.Host, credentials []*Credential) {
	deadline := time.Now().Add(s.injector.timing.patience)
	for _, c := range credentials {
		if !slices.ContainsFunc(c.bindings, func(b binding) bool { return b.rule.CoversHost(host) }) || s.traces.knows(c) {
			continue
		}
		ctx, cancel := context.WithDeadline(ctx, deadline)
		if e, held := s.readWithoutLease(ctx, c); held != nil && held.refusal == nil {
			s.traces.learn(c, e, held)
		}
		cancel()
	}
}

// readWithoutLease gives only what is cached of a reference, since nothing but
// reading its path shows whether that makes a lease.
func (s *Session) readWithoutLease(ctx context.Context, c *Credential) (*entry, *reading) {
	if c.Terms.Vault == nil {
		e, held, _ := s.resolve(ctx, c.address())
		return e, held
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[c.address()]; e != nil {
		return e, e.held
	}
	return nil, nil
}

// Traces lists, sorted, what to scrub from the replies of a host on any port: the
// last few values of each credential that has been injected or learned under a binding
// that covers it, the base64 of their Basic pairs, and what is confidential in its
// last few header rules. It does no I/O, and works after Close.
func (s *Session) Traces(t policy.Target) []string {
	s.traces.mu.Lock()
	defer s.traces.mu.Unlock()
	var texts []string
	for _, trail := range s.traces.headers {
		for _, host := range trail.hosts {
			if host.rule.CoversHost(t.Host) {
				for _, part := range host.confidential {
					texts = append(texts, part.Reveal())
				}
			}
		}
	}
	for _, trail := range s.traces.trails {
		if !slices.ContainsFunc(trail.rules, func(r policy.Rule) bool { return r.CoversHost(t.Host) }) {
			continue
		}
		for _, sent := range trail.values {
			texts = append(texts, sent.value.Reveal())
			for _, pair := range sent.basicPairs {
				texts = append(texts, pair.Reveal())
			}
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
