package e2e_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/gorilla/websocket"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// overHTTP2 sends each request, given as name, value, name..., on a stream of its own.
func overHTTP2(t *testing.T, conn net.Conn, requests ...[]string) (statuses []string) {
	t.Helper()
	Must(io.WriteString(conn, http2.ClientPreface))(t)
	framer := http2.NewFramer(conn, conn)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	Check(t, framer.WriteSettings())
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i, fields := range requests {
		block.Reset()
		for fields = append([]string{":method", "GET", ":scheme", "https"}, fields...); len(fields) > 0 && fields[1] != ""; fields = fields[2:] {
			Check(t, encoder.WriteField(hpack.HeaderField{Name: fields[0], Value: fields[1]}))
		}
		Check(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: uint32(2*i + 1), BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}))
		for len(statuses) == i {
			if headers, ok := Must(framer.ReadFrame())(t).(*http2.MetaHeadersFrame); ok {
				statuses = append(statuses, headers.PseudoValue("status"))
			}
		}
	}
	return statuses
}

// echoWebSocket answers "authorization" with that header, and echoes anything else.
func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer socket.Close()
	for kind, message, err := socket.ReadMessage(); err == nil; kind, message, err = socket.ReadMessage() {
		_ = socket.WriteMessage(kind, bytes.ReplaceAll(message, []byte("authorization"), []byte(r.Header.Get("Authorization"))))
	}
}

func (g *guest) webSocket(t *testing.T, url string) *websocket.Conn {
	t.Helper()
	dialer := websocket.Dialer{
		NetDialContext:  func(_ context.Context, _, address string) (net.Conn, error) { return g.dial(t, address), nil },
		TLSClientConfig: &tls.Config{RootCAs: g.roots},
	}
	socket, _, err := dialer.Dial(url, nil)
	Check(t, err)
	return socket
}

// openStream starts a reply from host that sends each of events as it comes.
func (g *guest) openStream(t *testing.T, host string, http2 bool) (events chan<- string, reply *bufio.Reader) {
	t.Helper()
	queue := make(chan string, 1)
	world.Serve(host, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case event := <-queue:
				fmt.Fprintf(w, "data: %s\n", event)
			case <-t.Context().Done():
				return
			}
		}
	}))
	response := Must(g.web(t, http2).Get("https://" + host + "/"))(t)
	t.Cleanup(func() { _ = response.Body.Close() })
	Equal(t, "the stream's status", response.StatusCode, http.StatusOK)
	return queue, bufio.NewReader(response.Body)
}
