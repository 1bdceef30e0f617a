package scrub

import (
	"bytes"
	"slices"
)

// A prefix is harmless if it is at most this long, and at most this fraction of
// every needle that it could begin.
const (
	harmlessBytes    = 4
	harmlessFraction = 4
)

const root = 0

// automaton is an Aho-Corasick automaton that grows as the input visits it.
// Built whole it could have millions of states, and a clean reply sees dozens.
type automaton struct {
	needles []string
	states  []state
	// The byte that leads to each state.
	labels []byte
}

// state stands for a prefix that needles[first:end] share.
type state struct {
	first, end, depth int32
	// The rest is set on the first visit.
	visited bool
	// Whether the prefix and all its suffixes are harmless.
	harmless   bool
	children   uint16
	firstChild int32
	// The state of the longest proper suffix.
	fallback int32
	// The length of the longest suffix that is a needle.
	matched int32
	// The length of the longest suffix that may yet become one.
	undecided int32
}

func newAutomaton(sorted []string) automaton {
	a := automaton{needles: sorted, states: make([]state, 1, 32), labels: make([]byte, 1, 32)}
	a.states[root] = state{end: int32(len(sorted)), harmless: true}
	a.visit(root, root)
	return a
}

// step returns the state after c, in amortised constant time.
func (a *automaton) step(from int32, c byte) int32 {
	for {
		s := &a.states[from]
		child := int32(-1)
		if s.children > 1 {
			child = int32(bytes.IndexByte(a.labels[s.firstChild:][:s.children], c))
		} else if s.children == 1 && a.labels[s.firstChild] == c {
			child = 0
		}
		if child >= 0 {
			to := s.firstChild + child
			if !a.states[to].visited {
				fallback := int32(root)
				if from != root {
					// Each level of this recursion extends a different needle.
					fallback = a.step(s.fallback, c)
				}
				a.visit(to, fallback)
			}
			return to
		}
		if from == root {
			return root
		}
		from = s.fallback
	}
}

func (a *automaton) visit(id, fallback int32) {
	s, suffix := a.states[id], a.states[fallback]
	s.visited, s.fallback, s.firstChild = true, fallback, int32(len(a.states))
	s.matched, s.undecided, s.harmless = suffix.matched, suffix.undecided, suffix.harmless
	for i := s.first; i < s.end; i++ {
		needle := a.needles[i]
		if len(needle) == int(s.depth) {
			s.matched = s.depth
			continue
		}
		s.undecided = s.depth
		s.harmless = s.harmless && s.depth <= harmlessBytes && int(s.depth)*harmlessFraction <= len(needle)
		if c := needle[s.depth]; !slices.Contains(a.labels[s.firstChild:], c) {
			a.states = append(a.states, state{first: i, depth: s.depth + 1})
			a.labels = append(a.labels, c)
			s.children++
		}
		a.states[len(a.states)-1].end = i + 1
	}
	a.states[id] = s
}
