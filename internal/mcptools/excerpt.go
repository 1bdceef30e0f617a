package mcptools

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// excerpt keeps the start and the end of a stream, in memory that its limit bounds.
type excerpt struct {
	limit int
	// start is the stream's offset at head, and end its offset after tail.
	start, end uint64
	head, tail []byte
}

func newExcerpt(limit int, offset uint64) *excerpt {
	return &excerpt{limit: limit, start: offset, end: offset}
}

// The end gets more room, since that is where a command says how it went.
func (e *excerpt) headLimit() int { return e.limit / 3 }
func (e *excerpt) tailLimit() int { return e.limit - e.headLimit() }

func (e *excerpt) add(data []byte) {
	taken := 0
	if e.start+uint64(len(e.head)) == e.end {
		taken = min(len(data), e.headLimit()-len(e.head))
	}
	e.head, e.end = append(e.head, data[:taken]...), e.end+uint64(len(data))
	// Sliding only when it has doubled keeps small writes cheap.
	if e.tail = append(e.tail, lastOf(data[taken:], e.tailLimit())...); len(e.tail) > 2*e.tailLimit() {
		e.tail = append(e.tail[:0], lastOf(e.tail, e.tailLimit())...)
	}
}

// skip passes over bytes that cannot be had.
func (e *excerpt) skip(count uint64) {
	if e.start == e.end {
		e.start += count
	}
	e.tail, e.end = e.tail[:0], e.end+count
}

// piece is a run of a stream's bytes.
type piece struct {
	offset uint64
	data   []byte
}

func (p piece) end() uint64 { return p.offset + uint64(len(p.data)) }

// pieces gives what was kept, cut between characters. The tail starts where the head ends unless
// bytes were left out. If more follows, a character that has only begun is left for the next read.
func (e *excerpt) pieces(more bool) (head, tail piece) {
	kept := lastOf(e.tail, e.tailLimit())
	head, tail = piece{e.start, e.head}, piece{e.end - uint64(len(kept)), kept}
	if head.end() == tail.offset {
		head.data = append(bytes.Clone(head.data), tail.data...)
		head = head.whole(head.offset > 0, more)
		return head, piece{offset: head.end()}
	}
	return head.whole(head.offset > 0, true), tail.whole(true, more)
}

// whole drops the part of a character at either end that was cut.
func (p piece) whole(cutBefore, cutAfter bool) piece {
	for i := 1; cutBefore && i < utf8.UTFMax && len(p.data) > 0 && !utf8.RuneStart(p.data[0]); i++ {
		p.offset, p.data = p.offset+1, p.data[1:]
	}
	for i := len(p.data) - 1; cutAfter && i >= 0 && i > len(p.data)-utf8.UTFMax; i-- {
		if !utf8.FullRune(p.data[i:]) {
			p.data = p.data[:i]
			break
		}
	}
	return p
}

func (p piece) isText() bool { return utf8.Valid(p.data) && bytes.IndexByte(p.data, 0) < 0 }

// String has U+FFFD for what is not text.
func (p piece) String() string {
	return strings.ToValidUTF8(strings.ReplaceAll(string(p.data), "\x00", "\xff"), "\uFFFD")
}

func lastOf(data []byte, count int) []byte { return data[max(0, len(data)-count):] }
