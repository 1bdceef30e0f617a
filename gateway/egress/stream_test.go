package egress

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	mib, gib = 1 << 20, 1 << 30
	// heapAllowance covers the client and the origin as well, which share the process.
	heapAllowance = 16 * mib
)

// sized shrinks what the race detector makes too slow: above all, TLS and the scrubber.
func sized(full, underRace int64) int64 {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return underRace
	}
	return full
}

// noise has a prime length, so a buffer that is lost or repeated shifts all that follows.
var noise = func() []byte {
	block := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	return block
}()

// cycle repeats block without end.
type cycle struct {
	block []byte
	at    int
}

func (c *cycle) next(n int) []byte {
	part := c.block[c.at:min(c.at+n, len(c.block))]
	c.at = (c.at + len(part)) % len(c.block)
	return part
}

func (c *cycle) Read(p []byte) (int, error) { return copy(p, c.next(len(p))), nil }

func repeated(block []byte, size int64) io.Reader { return io.LimitReader(&cycle{block: block}, size) }

// verify wants size bytes of block, and a live heap that stays near base while they come.
func verify(t testing.TB, from io.Reader, block []byte, size, base int64) {
	want, buffer := cycle{block: block}, make([]byte, bufferBytes)
	var read, sampleAt, peak int64
	var err error
	for err == nil {
		var n int
		n, err = from.Read(buffer)
		for got := buffer[:n]; len(got) > 0; {
			part := want.next(len(got))
			if !bytes.Equal(part, got[:len(part)]) {
				t.Errorf("the content differs after byte %d", read)
				return
			}
			got = got[len(part):]
		}
		if read += int64(n); read >= sampleAt {
			peak, sampleAt = max(peak, liveHeap()-base), read+size/16
		}
	}
	t.Logf("%d MiB raised the live heap by at most %d KiB", read/mib, peak>>10)
	if read != size || err != io.EOF || peak > heapAllowance {
		t.Errorf("read %d of %d bytes, ending with %v; the heap may grow by %d KiB", read, size, err, heapAllowance>>10)
	}
}

func TestDownloadsStreamInBoundedMemory(t *testing.T) {
	for v, size := range map[wire]int64{plainHTTP: sized(3*gib, 64*mib), overHTTP1: sized(3*gib, 64*mib), overHTTP2: sized(gib, 64*mib)} {
		t.Run(string(v), func(t *testing.T) {
			w := newWorld(t, options{})
			w.serve(v, func(out http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(out, repeated(noise, size)) })
			c, base := w.newGuest().client(v), liveHeap()
			reply := Must(c.RoundTrip(c.request(http.MethodGet, "/", nil)))(t)
			defer reply.Body.Close()
			verify(t, reply.Body, noise, size, base)
		})
	}
}

func TestUploadsStreamInBoundedMemory(t *testing.T) {
	for v, size := range map[wire]int64{overHTTP1: sized(3*gib, 64*mib), overHTTP2: sized(gib, 64*mib)} {
		t.Run(string(v), func(t *testing.T) {
			w, base := newWorld(t, options{}), liveHeap()
			w.serve(v, func(out http.ResponseWriter, in *http.Request) {
				verify(t, in.Body, noise, size, base)
				sayOK(out, in)
			})
			c := w.newGuest().client(v)
			Equal(t, "the reply", c.send(c.request(http.MethodPut, "/", repeated(noise, size))).body, "ok")
		})
	}
}

var masked = strings.Repeat("*", len(secret))

func TestScrubbedDownloadStreamsInBoundedMemory(t *testing.T) {
	w, size := newWorld(t, options{}), sized(1100, 64)*int64(len(noise))
	// Each turn of the block puts the secret at another place in the gateway's buffers.
	around := func(text string) []byte { return slices.Concat(noise[:1000], []byte(text), noise[1000+len(text):]) }
	sent, want := around(secret), around(masked)
	w.serve(overHTTP1, func(out http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(out, repeated(sent, size)) })
	c, base := w.newGuest().withCredential().client(overHTTP1), liveHeap()
	reply := Must(c.RoundTrip(c.request(http.MethodGet, "/", nil)))(t)
	defer reply.Body.Close()
	verify(t, reply.Body, want, size, base)
}

func gzipped(t testing.TB, content []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	Must(writer.Write(content))(t)
	Check(t, writer.Close())
	return packed.Bytes()
}

func TestGzipBombIsScrubbedInBoundedMemory(t *testing.T) {
	around := func(text string) []byte { return append([]byte(text), make([]byte, mib-len(text))...) }
	w, size, want := newWorld(t, options{}), sized(gib, 64*mib), around(masked)
	bomb := bytes.Repeat(gzipped(t, around(secret)), int(size/mib))
	w.serve(overHTTP1, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Encoding", "gzip")
		_, _ = out.Write(bomb)
	})
	c, base := w.newGuest().withCredential().client(overHTTP1), liveHeap()
	reply := Must(c.RoundTrip(c.request(http.MethodGet, "/", nil)))(t)
	defer reply.Body.Close()
	Equal(t, "Content-Encoding", reply.Header.Get("Content-Encoding"), "")
	verify(t, reply.Body, want, size, base)
}

type countingWriter struct {
	io.Writer
	count *atomic.Int64
}

func (c countingWriter) Write(p []byte) (int, error) {
	defer c.count.Add(int64(len(p)))
	return c.Writer.Write(p)
}

func TestStalledReaderHoldsTheOriginBack(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		// The kernel's buffers hold far less than this.
		const size = 64 * mib
		w := newWorld(t, options{})
		var sent atomic.Int64
		w.serve(v, func(out http.ResponseWriter, in *http.Request) {
			if in.URL.Path == "/large" {
				_, _ = io.Copy(countingWriter{out, &sent}, repeated(noise, size))
			}
		})
		c, base := w.newGuest().client(v), liveHeap()
		reply := Must(c.RoundTrip(c.request(http.MethodGet, "/large", nil)))(t)
		defer reply.Body.Close()
		// Whole requests pass while the stalled one makes no progress.
		Eventually(t, func() error {
			before := sent.Load()
			for range 20 {
				w.wantStatus("another request", c.get("/"), http.StatusOK)
			}
			if now := sent.Load(); now != before {
				return fmt.Errorf("the origin is still sending after %d bytes", now)
			}
			return nil
		})
		if held := liveHeap() - base; sent.Load() == size || held > heapAllowance {
			t.Errorf("the origin sent %d of %d bytes to a stalled reader, and the heap grew by %d", sent.Load(), size, held)
		}
		verify(t, reply.Body, noise, size, base)
	}, overHTTP1, overHTTP2)
}
