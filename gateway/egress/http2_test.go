package egress

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"golang.org/x/time/rate"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// frames is an HTTP/2 client that reads only when told to.
type frames struct {
	*http2.Framer
	w       *world
	streams uint32
}

func (g *guest) frames() *frames {
	const window = 1 << 30
	conn := g.connectTLS("h2")
	Must(io.WriteString(conn, http2.ClientPreface))(g.w)
	f := &frames{Framer: http2.NewFramer(conn, conn), w: g.w}
	Check(g.w, f.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: window}))
	Check(g.w, f.WriteWindowUpdate(0, window))
	return f
}

func (f *frames) get(path string) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	encoder.SetMaxDynamicTableSizeLimit(0)
	for _, field := range [][2]string{{":method", "GET"}, {":scheme", "https"}, {":authority", originName}, {":path", path}} {
		Check(f.w, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}))
	}
	Check(f.w, f.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*f.streams + 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}))
	f.streams++
}

func sayTrailersOnly(out http.ResponseWriter, _ *http.Request) {
	out.Header().Set("Content-Type", "application/grpc")
	out.Header().Set("Grpc-Status", "5")
}

func TestTrailersOnlyRepliesEndTheirStream(t *testing.T) {
	w := newWorld(t, options{})
	w.serve(overHTTP2, sayTrailersOnly)
	f := w.newGuest().frames()
	for range 500 {
		f.get("/")
		var headers *http2.HeadersFrame
		for headers == nil {
			headers, _ = Must(f.ReadFrame())(t).(*http2.HeadersFrame)
		}
		if !headers.StreamEnded() {
			t.Fatalf("reply %d goes on after its headers", f.streams)
		}
	}
}

func TestAStreamCountsUntilItsLastFrameIsWritten(t *testing.T) {
	w, asked := newWorld(t, options{}), make(chan struct{}, maxStreams)
	w.serve(overHTTP2, func(out http.ResponseWriter, in *http.Request) {
		if asked <- struct{}{}; in.URL.Path == "/endless" {
			_, _ = io.Copy(out, &cycle{block: noise})
		}
		sayTrailersOnly(out, in)
	})
	g := w.newGuest()
	f := g.frames()
	f.get("/endless")
	await(t, "the download", asked)
	// Replies get through until the download has filled the socket.
	Eventually(t, func() error {
		f.get("/")
		await(t, "the request", asked)
		settles(t, "the number of requests", func() int { return len(g.web.requests) }, 1)
		if len(g.web.streams) < 4 {
			return errors.New("streams whose handlers have returned are not counted")
		}
		return nil
	})
}

type countingReader struct{ count *atomic.Int64 }

func (c countingReader) Read(p []byte) (int, error) {
	c.count.Add(int64(len(p)))
	return len(p), nil
}

func TestStalledUploadsHoldUpNoOthersAndLittleMemory(t *testing.T) {
	// Beside its window, each has buffers in the client, the gateway and the origin.
	const stalled, bytesEach = maxStreams - 1, 4 * guestWindowBytes
	w, entered := newWorld(t, options{}), make(chan struct{})
	server := &http.Server{ErrorLog: discard, Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 10, MaxReadFrameSize: maxFrameBytes}}
	server.Handler = http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		if in.URL.Path == "/stalled" {
			entered <- struct{}{}
			<-in.Context().Done()
		}
		_, _ = io.Copy(out, in.Body)
	})
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(w.listener) }()
	defer server.Close()
	g := w.newGuest()
	g.work.SetLimit(rate.Inf)
	c := g.client(overHTTP2)
	w.scheme, c.Protocols = "http", server.Protocols
	w.wantStatus("the first request", c.get("/"), http.StatusOK)

	base := liveHeap()
	var sent atomic.Int64
	for range stalled {
		go c.send(c.request(http.MethodPut, "/stalled", countingReader{&sent}))
		await(t, "an upload", entered)
	}
	Eventually(t, func() error {
		before := sent.Load()
		if before < stalled*guestWindowBytes {
			return errors.New("the uploads have not filled their windows")
		}
		Equal(t, "another upload's echo", c.send(c.request(http.MethodPut, "/", strings.NewReader("echo"))).body, "echo")
		if sent.Load() != before {
			return errors.New("the uploads have not stalled")
		}
		return nil
	})
	held := (liveHeap() - base) / stalled
	if t.Logf("each holds %d KiB", held>>10); held > bytesEach {
		t.Errorf("a stalled upload may hold %d KiB", bytesEach>>10)
	}
}
