package scrub

import "encoding/binary"

const (
	gramBytes = 4
	// A longer stride would fill the table for little gain, and a shorter one saves nothing.
	minStride, maxStride = 4, 32
)

// sieve passes over clean text by reading only a few bytes in each stride. A needle
// that begins anywhere in a stride covers the gram at the stride's last byte.
type sieve struct {
	// stride is 0 if some needle is too short to sieve for.
	stride int
	// One bit for the hash of each gram that begins in a needle's first stride.
	grams [1 << 16 / 64]uint64
}

func (s *sieve) fill(needles []string, shortest int) {
	if stride := min(shortest-gramBytes+1, maxStride); stride >= minStride {
		s.stride = stride
	}
	for _, needle := range needles {
		for i := range s.stride {
			hash := hashGram([]byte(needle[i : i+gramBytes]))
			s.grams[hash/64] |= 1 << (hash % 64)
		}
	}
}

func hashGram(gram []byte) uint32 {
	const goldenRatio = 0x9e3779b1
	return binary.LittleEndian.Uint32(gram) * goldenRatio >> 16
}

// next returns the first part of text from i that it cannot rule out a needle beginning in.
func (s *sieve) next(text []byte, i int) (start, end int) {
	stride := s.stride
	if stride == 0 {
		return i, len(text)
	}
	for last := i + stride - 1; last+gramBytes <= len(text); last += stride {
		if hash := hashGram(text[last : last+gramBytes]); s.grams[hash/64]&(1<<(hash%64)) != 0 {
			return i, i + stride
		}
		i += stride
	}
	return i, len(text)
}
