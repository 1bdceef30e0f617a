package scrub

import (
	"bufio"
	"errors"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// The most that RFC 9659 lets a server ask for.
const maxZstdWindow = 8 << 20

var errTrailingData = errors.New("data after the end of a compressed body")

// opener starts a decoder. None runs a goroutine, so none needs closing.
type opener func(*bufio.Reader) (io.Reader, error)

var openers = map[string]opener{
	"gzip":    openGzip,
	"x-gzip":  openGzip,
	"deflate": openDeflate,
	"br":      openBrotli,
	"zstd":    openZstd,
}

// decoder undoes one content coding. It reads nothing until it is read.
type decoder struct {
	open    opener
	encoded *bufio.Reader
	decoded io.Reader
}

func newDecoder(open opener, encoded io.Reader) *decoder {
	return &decoder{open: open, encoded: bufio.NewReaderSize(&stickyReader{source: encoded}, chunkSize)}
}

func (d *decoder) Read(p []byte) (int, error) {
	for {
		if d.decoded == nil {
			// Only the source says how the body ends: a decoder may stop short of
			// the trailers, or take a broken connection for the end.
			if _, err := d.encoded.Peek(1); err != nil {
				return 0, err
			}
			if d.open == nil {
				return 0, errTrailingData
			}
			decoded, err := d.open(d.encoded)
			if errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			if err != nil {
				return 0, err
			}
			d.decoded = decoded
		}
		n, err := d.decoded.Read(p)
		if err != io.EOF {
			return n, err
		}
		d.expectNextMember()
		if n > 0 {
			return n, nil
		}
	}
}

// expectNextMember lets gzip, and only gzip, start again after its end.
func (d *decoder) expectNextMember() {
	ended, isGzip := d.decoded.(*gzip.Reader)
	d.decoded, d.open = nil, nil
	if isGzip {
		d.open = func(r *bufio.Reader) (io.Reader, error) { return openGzipMember(ended, r) }
	}
}

func openGzip(r *bufio.Reader) (io.Reader, error) { return openGzipMember(new(gzip.Reader), r) }

// Left to itself, gzip keeps the end of a member until the next one begins.
func openGzipMember(z *gzip.Reader, r *bufio.Reader) (io.Reader, error) {
	err := z.Reset(r)
	z.Multistream(false)
	return z, err
}

// Servers disagree on whether "deflate" has a zlib header.
func openDeflate(r *bufio.Reader) (io.Reader, error) {
	head, err := r.Peek(2)
	if err != nil {
		return nil, err
	}
	if head[0]&0x8f == 8 && (uint(head[0])<<8|uint(head[1]))%31 == 0 {
		return zlib.NewReader(r)
	}
	return flate.NewReader(r), nil
}

func openBrotli(r *bufio.Reader) (io.Reader, error) { return brotli.NewReader(r), nil }

func openZstd(r *bufio.Reader) (io.Reader, error) {
	return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
		zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderMaxMemory(maxZstdWindow))
}

// stickyReader repeats its first error, which bufio reports only once.
type stickyReader struct {
	source io.Reader
	err    error
}

func (s *stickyReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.source.Read(p)
	}
	return n, s.err
}
