package egress

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// leaveUnread fills a connection with streams whose replies get no window, and
// returns when each has been answered or reset.
func (g *guest) leaveUnread(headerBytes int) {
	w, conn := g.w, g.connectTLS("h2")
	Must(io.WriteString(conn, http2.ClientPreface))(w)
	framer := http2.NewFramer(conn, conn)
	Check(w, framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize}))
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	encoder.SetMaxDynamicTableSizeLimit(0)
	for _, field := range [][2]string{
		{":method", "GET"}, {":scheme", "https"}, {":authority", originName}, {":path", "/"}, {"x-padding", strings.Repeat("~", headerBytes)},
	} {
		Check(w, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}))
	}
	for i := range uint32(maxStreams) {
		if framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}) != nil {
			return
		}
	}
	for answered := map[uint32]bool{}; len(answered) < maxStreams; {
		frame, err := framer.ReadFrame()
		if err != nil {
			return
		}
		if header := frame.Header(); header.Type == http2.FrameHeaders || header.Type == http2.FrameRSTStream {
			answered[header.StreamID] = true
		}
	}
}

// A sandbox's sockets have room for 400 times as many streams as it may have requests.
func TestStreamsOverTheRequestCapHoldNoMemory(t *testing.T) {
	const headerBytes, connections = 15 << 10, 20
	w := newWorld(t, options{})
	w.serve(overHTTP2, sayOK)
	g, neighbour := w.newGuest(), w.newGuest()
	for range maxRequests/maxStreams + 1 {
		g.leaveUnread(headerBytes)
	}
	base := liveHeap()
	for range connections {
		g.leaveUnread(headerBytes)
	}
	if held := liveHeap() - base; held > heapAllowance {
		t.Errorf("%d streams over the cap hold %d MiB", connections*maxStreams, held/mib)
	}
	w.wantStatus("the neighbour", neighbour.client(overHTTP2).get("/"), http.StatusOK)
}
