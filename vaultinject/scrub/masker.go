package scrub

const mask = '*'

// masker masks needles in one stream, however it is cut into chunks.
type masker struct {
	needles   *needleSet
	automaton automaton
	state     int32
	// The end of the input, which may yet turn out to begin a needle.
	held []byte
	// How many bytes came before held.
	released int64
	// Matches that reach beyond released, in order and apart. Masking only on
	// release writes each byte once, however many matches overlap.
	matches []span
}

type span struct{ start, end int64 }

func newMasker(needles *needleSet) *masker {
	return &masker{needles: needles, automaton: newAutomaton(needles.sorted)}
}

// write appends to dst all of the input whose fate is known. chunk may be in dst's
// spare capacity, if the held bytes fit before it.
func (m *masker) write(dst, chunk []byte) []byte {
	m.scan(chunk)
	known := max(0, len(m.held)+len(chunk)-int(m.automaton.states[m.state].undecided))
	fromHeld := min(known, len(m.held))
	dst = append(dst, m.held[:fromHeld]...)
	dst = append(dst, chunk[:known-fromHeld]...)
	m.held = append(m.held[fromHeld:], chunk[known-fromHeld:]...)
	m.release(dst[len(dst)-known:])
	return dst
}

// flush appends the held bytes to dst. If they do begin a needle, the rest of
// it is still masked.
func (m *masker) flush(dst []byte) []byte {
	dst = append(dst, m.held...)
	m.release(dst[len(dst)-len(m.held):])
	m.held = m.held[:0]
	return dst
}

// holdsHarmlessTail counts bytes already flushed as part of the tail, or else a
// slow origin would have a whole secret flushed piece by piece.
func (m *masker) holdsHarmlessTail() bool {
	return len(m.held) > 0 && m.automaton.states[m.state].harmless
}

// whole appends a text that stands alone.
func (m *masker) whole(dst, text []byte) []byte {
	dst = m.flush(m.write(dst, text))
	m.state = root
	return dst
}

func (m *masker) scan(chunk []byte) {
	state, offset := m.state, m.released+int64(len(m.held))
	for i := 0; i < len(chunk); i++ {
		if state == root {
			i = m.needles.skip(chunk, i)
		}
		state = m.automaton.step(state, chunk[i])
		if length := m.automaton.states[state].matched; length > 0 {
			end := offset + int64(i) + 1
			m.record(span{end - int64(length), end})
		}
	}
	m.state = state
}

func (m *masker) record(match span) {
	n := len(m.matches)
	for ; n > 0 && m.matches[n-1].end >= match.start; n-- {
		match.start = min(match.start, m.matches[n-1].start)
	}
	m.matches = append(m.matches[:n], match)
}

// release masks out, which is the next part of the stream.
func (m *masker) release(out []byte) {
	start := m.released
	m.released += int64(len(out))
	for len(m.matches) > 0 && m.matches[0].start < m.released {
		match := m.matches[0]
		secret := out[max(match.start, start)-start : min(match.end, m.released)-start]
		for i := range secret {
			secret[i] = mask
		}
		if match.end > m.released {
			return
		}
		m.matches = m.matches[1:]
	}
}
