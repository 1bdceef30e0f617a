package vaultinject

import (
	"slices"
	"sync"

	"github.com/yurt-sandbox/yurt/internal/policy"
)

// Only a change to a credential can reach these bounds. A guest cannot push a value
// out, since destinations are remembered by binding and not by the name it asked for.
const (
	maxTrails      = 256
	maxTrailValues = 4
	maxTrailRules  = 2 * maxBindings
)

// traces remembers what has been sent, for as long as the Session lasts: an origin
// may echo a secret long after it has left the cache.
type traces struct {
	mu     sync.Mutex
	trails []*trail
}

// trail is where one credential went, and with which values.
type trail struct {
	address address
	rules   []policy.Rule
	values  []*sentValue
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

func (all *traces) add(a address, b binding, value Secret) {
	all.mu.Lock()
	defer all.mu.Unlock()
	t := touch(&all.trails, maxTrails, &trail{address: a}, func(t *trail) bool { return t.address == a })
	touch(&t.rules, maxTrailRules, b.rule, func(r policy.Rule) bool { return r.Entry().Host == b.rule.Entry().Host })
	sent := touch(&t.values, maxTrailValues, &sentValue{value: value}, func(v *sentValue) bool { return v.value.Reveal() == value.Reveal() })
	if pair := b.basicPair(value); pair != "" {
		touch(&sent.basicPairs, maxBindings, NewSecret(pair), func(p Secret) bool { return p.Reveal() == pair })
	}
}

// Traces lists, sorted, what to scrub from the replies of a host on any port: the
// last few values of each credential that has been injected under a binding that
// covers it, and the base64 of their Basic pairs. It does no I/O, and works after Close.
func (s *Session) Traces(t policy.Target) []string {
	s.traces.mu.Lock()
	defer s.traces.mu.Unlock()
	var texts []string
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
