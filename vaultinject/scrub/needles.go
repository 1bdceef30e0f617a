package scrub

import (
	"slices"
	"strings"
)

// needleSet is the immutable part of a search.
type needleSet struct {
	// Sorted, so that needles with a common prefix are neighbours.
	sorted []string
	// One bit for each pair of bytes that a needle can begin with.
	openings [1 << 16 / 64]uint64
}

func newNeedleSet(needles []string) *needleSet {
	needles = slices.DeleteFunc(needles, func(needle string) bool { return needle == "" })
	slices.Sort(needles)
	set := &needleSet{sorted: slices.Compact(needles)}
	for _, needle := range set.sorted {
		if len(needle) > 1 {
			set.addOpening(needle[0], needle[1])
			continue
		}
		for second := range 256 {
			set.addOpening(needle[0], byte(second))
		}
	}
	return set
}

func (s *needleSet) addOpening(first, second byte) {
	pair := uint(first) | uint(second)<<8
	s.openings[pair/64] |= 1 << (pair % 64)
}

// skip returns the first index from i at which a needle could begin. The last
// byte always could. Nearly all of a clean stream is spent in this loop.
func (s *needleSet) skip(text []byte, i int) int {
	openings := &s.openings
	for ; i < len(text)-1; i++ {
		pair := uint(text[i]) | uint(text[i+1])<<8
		if openings[pair/64]&(1<<(pair%64)) != 0 {
			break
		}
	}
	return i
}

// lowerCase returns the needles of at most maxLength bytes, in lower case.
func (s *needleSet) lowerCase(maxLength int) *needleSet {
	var lower []string
	for _, needle := range s.sorted {
		if len(needle) <= maxLength {
			lower = append(lower, strings.ToLower(needle))
		}
	}
	return newNeedleSet(lower)
}
