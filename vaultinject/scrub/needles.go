package scrub

import (
	"slices"
	"strings"
)

// needleSet is the immutable part of a search.
type needleSet struct {
	// Sorted, so that needles with a common prefix are neighbours.
	sorted []string
	// The length of the shortest, or 0 if there are none.
	shortest int
	sieve    sieve
	// One bit for each pair of bytes that a needle can begin with.
	openings [1 << 16 / 64]uint64
}

func newNeedleSet(needles []string) *needleSet {
	needles = slices.DeleteFunc(needles, func(needle string) bool { return needle == "" })
	slices.Sort(needles)
	set := &needleSet{sorted: slices.Compact(needles)}
	for _, needle := range set.sorted {
		if set.shortest == 0 || len(needle) < set.shortest {
			set.shortest = len(needle)
		}
		if len(needle) > 1 {
			set.addOpening(needle[0], needle[1])
			continue
		}
		for second := range 256 {
			set.addOpening(needle[0], byte(second))
		}
	}
	set.sieve.fill(set.sorted, set.shortest)
	return set
}

func (s *needleSet) addOpening(first, second byte) {
	pair := uint(first) | uint(second)<<8
	s.openings[pair/64] |= 1 << (pair % 64)
}

// skip returns the first index from i at which a needle could begin. The last
// byte always could. Nearly all of a clean stream is spent here.
func (s *needleSet) skip(text []byte, i int) int {
	for i < len(text)-1 {
		var end int
		for i, end = s.sieve.next(text, i); i < min(end, len(text)-1); i++ {
			if pair := uint(text[i]) | uint(text[i+1])<<8; s.openings[pair/64]&(1<<(pair%64)) != 0 {
				return i
			}
		}
	}
	return i
}

// mayBeIn is false for most clean texts, which then need no masker.
func (s *needleSet) mayBeIn(text string) bool {
	return s.shortest > 0 && len(text) >= s.shortest && s.skip([]byte(text), 0) <= len(text)-s.shortest
}

func (s *needleSet) mask(text string) string {
	if !s.mayBeIn(text) {
		return text
	}
	return string(newMasker(s).whole(nil, []byte(text)))
}

func (s *needleSet) lowerCase() *needleSet {
	var lower []string
	for _, needle := range s.sorted {
		lower = append(lower, strings.ToLower(needle))
	}
	return newNeedleSet(lower)
}
