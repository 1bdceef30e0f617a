package scrub

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// echoInFragments offers compression, and cuts every message into small frames.
func echoInFragments(w http.ResponseWriter, r *http.Request) {
	upgrader := websocket.Upgrader{EnableCompression: true, WriteBufferSize: 16}
	conn, err := upgrader.Upgrade(w, r, http.Header{"Echo": {secret}})
	if err != nil {
		return
	}
	defer conn.Close()
	conn.SetCloseHandler(func(code int, reason string) error {
		return conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Time{})
	})
	for {
		kind, text, err := conn.ReadMessage()
		if err != nil {
			return
		}
		out, err := conn.NextWriter(kind)
		if err != nil {
			return
		}
		for i := range text {
			_, _ = out.Write(text[i : i+1])
			if i%20 == 0 {
				_ = conn.WriteControl(websocket.PongMessage, nil, time.Time{})
			}
		}
		out.Close()
	}
}

func TestWebSocketThroughTheProxy(t *testing.T) {
	proxy := proxyTo(t, false, echoInFragments)
	dialer := websocket.Dialer{EnableCompression: true, TLSClientConfig: proxy.Client().Transport.(*http.Transport).TLSClientConfig}
	conn, handshake, err := dialer.Dial("wss://"+proxy.Listener.Addr().String(), nil)
	Check(t, err)
	defer conn.Close()
	Check(t, conn.SetReadDeadline(time.Now().Add(Patience)))
	Equal(t, "the header", handshake.Header.Get("Echo"), stars)

	for sent, want := range map[string]string{secret: stars, twin: twin, secret[:9]: secret[:9], "": ""} {
		for _, times := range []int{1, 500} {
			Check(t, conn.WriteMessage(websocket.TextMessage, []byte(strings.Repeat(sent, times))))
			kind, got, err := conn.ReadMessage()
			Check(t, err)
			Equal(t, "the kind", kind, websocket.TextMessage)
			Equal(t, "the echo", string(got), strings.Repeat(want, times))
		}
	}
	Check(t, conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseGoingAway, secret)))
	_, _, err = conn.ReadMessage()
	closed, ok := errors.AsType[*websocket.CloseError](err)
	if !ok {
		t.Fatal(err)
	}
	Equal(t, "the close frame", *closed, websocket.CloseError{Code: websocket.CloseGoingAway, Text: stars})
}

type halfCloser struct{ net.Conn }

func (halfCloser) CloseWrite() error { return errBroken }

func TestUpgradeKeepsWhatTheConnectionCanDo(t *testing.T) {
	conn, _ := net.Pipe()
	defer conn.Close()
	upgrade := func(conn io.ReadWriteCloser, protocol string) (*http.Response, error) {
		r := rawReply(conn, "Upgrade", protocol)
		r.StatusCode, r.Status = http.StatusSwitchingProtocols, "101 "+secret
		return r, scrubber.Response(r)
	}
	r := Must(upgrade(halfCloser{conn}, "WebSocket"))(t)
	Equal(t, "the status", r.Status, "101 "+stars)
	Equal(t, "CloseWrite's result", r.Body.(closeWriter).CloseWrite(), errBroken)

	_, invented := Must(upgrade(conn, "websocket"))(t).Body.(closeWriter)
	Equal(t, "whether CloseWrite is invented", invented, false)

	_, err := upgrade(conn, "SPDY/3.1")
	Equal(t, "the error for another protocol", err, errUnknownProtocol)
}
