package scrub

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

type encoder interface {
	io.WriteCloser
	Flush() error
}

var encoders = map[string]func(io.Writer) encoder{
	"identity":     func(w io.Writer) encoder { return plainEncoder{w} },
	"gzip":         func(w io.Writer) encoder { return gzip.NewWriter(w) },
	"x-gzip":       func(w io.Writer) encoder { return gzip.NewWriter(w) },
	"gzip members": func(w io.Writer) encoder { return memberEncoder{plainEncoder{w}} },
	"deflate":      func(w io.Writer) encoder { return zlib.NewWriter(w) },
	"deflate raw":  func(w io.Writer) encoder { e, _ := flate.NewWriter(w, flate.BestSpeed); return e },
	"br":           func(w io.Writer) encoder { return brotli.NewWriter(w) },
	"zstd":         func(w io.Writer) encoder { e, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1)); return e },
}

func codingName(variant string) string { return strings.Fields(variant)[0] }

type plainEncoder struct{ io.Writer }

func (plainEncoder) Flush() error { return nil }
func (plainEncoder) Close() error { return nil }

// memberEncoder makes a gzip member of each write.
type memberEncoder struct{ plainEncoder }

func (m memberEncoder) Write(p []byte) (int, error) {
	w := gzip.NewWriter(m.Writer)
	n, err := w.Write(p)
	return n, errors.Join(err, w.Close())
}

func encode(coding, text string) string {
	var out strings.Builder
	w := encoders[coding](&out)
	fmt.Fprint(w, text)
	w.Close()
	return out.String()
}

func TestDecodedRepliesDescribeTheirContent(t *testing.T) {
	for sent, want := range twins {
		for _, fields := range [][]string{
			{"Content-Encoding", "identity,GZip"},
			{"Content-Encoding", "identity", "Content-Encoding", "gzip"},
		} {
			r := reply(t, strings.NewReader(encode("gzip", sent)), append(fields,
				"Content-Length", "99", "Content-MD5", "x", "Repr-Digest", "x", "X-Amz-Checksum-Crc32", "x")...)
			Equal(t, "the body", readAll(t, r.Body), want)
			Equal(t, "the number of fields left", len(r.Header), 0)
			Equal(t, "the length", r.ContentLength, -1)
		}
	}
}

func TestUnreadableRepliesAreRefused(t *testing.T) {
	for _, c := range []struct {
		method string
		status int
		coding string
		want   error
	}{
		{http.MethodGet, 200, secret, errUnknownCoding},
		{http.MethodGet, 200, "gzip, compress", errUnknownCoding},
		{http.MethodHead, 200, "compress", nil},
		{http.MethodGet, 204, "compress", nil},
		{http.MethodGet, 304, "compress", nil},
		{http.MethodGet, 200, "gzip, br", errTooManyCodings},
		{http.MethodGet, 200, "gzip, identity", nil},
		{http.MethodGet, 206, "gzip", errEncodedRange},
		{http.MethodGet, 206, "identity", nil},
		{http.MethodGet, 101, "", errUnknownProtocol},
	} {
		r := rawReply(strings.NewReader(""), "Content-Encoding", c.coding)
		r.StatusCode, r.Request = c.status, &http.Request{Method: c.method}
		Equal(t, "the error for "+c.coding, scrubber.Response(r), c.want)
		Equal(t, "the body", readAll(t, r.Body), "")
	}
}

func TestDamagedBodiesNeverEndCleanly(t *testing.T) {
	for coding := range encoders {
		if coding == identity {
			continue
		}
		read := func(parts ...io.Reader) error {
			_, err := io.ReadAll(reply(t, io.MultiReader(parts...), "Content-Encoding", codingName(coding)).Body)
			return err
		}
		whole := encode(coding, "key="+secret)
		Check(t, read(strings.NewReader(whole)))
		Check(t, read())
		if read(strings.NewReader(whole+secret)) == nil {
			t.Errorf("%s: trailing data was accepted", coding)
		}
		for n := range len(whole) + 1 {
			if 0 < n && n < len(whole) && read(strings.NewReader(whole[:n])) == nil {
				t.Errorf("%s: %d of %d bytes were accepted", coding, n, len(whole))
			}
			if read(strings.NewReader(whole[:n]), iotest.ErrReader(io.ErrUnexpectedEOF)) == nil {
				t.Errorf("%s: an error after %d of %d bytes was lost", coding, n, len(whole))
			}
		}
	}
}

func TestZstdWindowIsBounded(t *testing.T) {
	// More than the window, which must not limit the body.
	const size = 3 * maxZstdWindow
	for window, accepted := range map[int]bool{maxZstdWindow: true, 2 * maxZstdWindow: false} {
		var encoded bytes.Buffer
		w := Must(zstd.NewWriter(&encoded, zstd.WithWindowSize(window)))(t)
		Must(w.Write(make([]byte, size)))(t)
		Check(t, w.Close())
		n, err := io.Copy(io.Discard, reply(t, &encoded, "Content-Encoding", "zstd").Body)
		Equal(t, "acceptance", err == nil && n == size, accepted)
	}
}
