package scrub

import (
	"io"
	"time"
)

const (
	chunkSize = 32 << 10
	// How long an origin is silent before a harmless tail is let go.
	quietPeriod = 50 * time.Millisecond
)

// filter masks a stream of one format. Its methods append to dst, and what they
// return may be delivered even beside an error.
type filter interface {
	write(dst, chunk []byte) ([]byte, error)
	// end is called only when the stream ended cleanly.
	end(dst []byte) ([]byte, error)
}

// unframed filters a stream that does not say where its messages end.
type unframed struct{ masker *masker }

func (u unframed) write(dst, chunk []byte) ([]byte, error) { return u.masker.write(dst, chunk), nil }
func (u unframed) end(dst []byte) ([]byte, error)          { return u.masker.flush(dst), nil }

// body reads a reply through a filter. Close goes straight to the origin's
// body, so it may be called during a Read, and ends any read in the background.
type body struct {
	io.Closer
	source   io.Reader
	filter   filter
	scrubber *Scrubber
	// Runs when the source has ended, before the reader learns of it.
	atEnd func()

	in, out []byte
	// The part of out that has not been read.
	ready []byte
	// Set while a read in the background owns source and in.
	pending chan readResult
	err     error
}

type readResult struct {
	n   int
	err error
}

func (b *body) Read(p []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil && len(p) > 0 {
		var masked []byte
		if held, ok := b.fitsInPlace(p); ok {
			n, err := b.source.Read(p[held:])
			masked, b.err = b.consume(p[:0], p[held:held+n], err)
		} else {
			b.out, b.err = b.next(b.out[:0])
			b.ready = b.out
		}
		if b.err != nil {
			b.atEnd()
			b.err = b.scrubber.maskError(b.err)
		}
		if len(masked) > 0 {
			return len(masked), b.err
		}
	}
	n := copy(p, b.ready)
	if b.ready = b.ready[n:]; len(b.ready) > 0 {
		return n, nil
	}
	return n, b.err
}

// fitsInPlace reports whether the next read can be masked within p, behind room for
// the bytes that are held. That needs no buffer and no copy.
func (b *body) fitsInPlace(p []byte) (held int, ok bool) {
	stream, ok := b.filter.(unframed)
	if !ok || b.pending != nil || stream.masker.holdsHarmlessTail() {
		return 0, false
	}
	return len(stream.masker.held), len(stream.masker.held) < len(p)/2
}

func (b *body) next(dst []byte) ([]byte, error) {
	if b.in == nil {
		b.in = make([]byte, chunkSize)
	}
	if stream, ok := b.filter.(unframed); ok && stream.masker.holdsHarmlessTail() {
		// The origin may be waiting for an answer to those very bytes.
		pending := make(chan readResult, 1)
		go func() { pending <- b.read() }()
		select {
		case result := <-pending:
			return b.consume(dst, b.in[:result.n], result.err)
		case <-time.After(quietPeriod):
			b.pending = pending
			return stream.masker.flush(dst), nil
		}
	}
	if pending := b.pending; pending != nil {
		b.pending = nil
		result := <-pending
		return b.consume(dst, b.in[:result.n], result.err)
	}
	result := b.read()
	return b.consume(dst, b.in[:result.n], result.err)
}

func (b *body) read() readResult {
	n, err := b.source.Read(b.in)
	return readResult{n, err}
}

func (b *body) consume(dst, chunk []byte, readErr error) ([]byte, error) {
	dst, err := b.filter.write(dst, chunk)
	if err == nil && readErr == io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		dst, err = b.filter.end(dst)
	}
	if err != nil {
		return dst, err
	}
	return dst, readErr
}
