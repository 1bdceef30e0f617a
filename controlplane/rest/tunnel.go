package rest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gorilla/websocket"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/duplex"
)

type dialInput struct {
	PortPath
	Content
}

func (s *server) dialPort(ctx context.Context, caller controlplane.Caller, in *dialInput) (*huma.StreamResponse, error) {
	noHandshake := api.Problemf(api.CodeInvalidRequest, "this route needs a WebSocket handshake; `yurt forward` makes it a local port")
	if !websocket.IsWebSocketUpgrade(in.request) {
		_, err := s.service.Sandbox(ctx, caller, in.Sandbox)
		return nil, cmp.Or(err, error(noHandshake))
	}
	inside, err := s.service.DialPort(ctx, caller, in.Sandbox, in.Port)
	if err != nil {
		return nil, err
	}
	return &huma.StreamResponse{Body: func(huma.Context) {
		defer inside.Close()
		upgrader := newUpgrader(func() { writeProblem(ctx, noHandshake) })
		upgrader.ReadBufferSize, upgrader.WriteBufferSize = 4<<10, 32<<10
		socket, err := upgrader.Upgrade(exchangeOf(ctx).w, in.request, nil)
		if err != nil {
			return
		}
		allowed, end := context.WithCancel(ctx)
		defer end()
		writing, endWrites := context.WithCancel(allowed)
		defer endWrites()
		outside := &tunnel{Conn: socket.NetConn(), socket: socket, endWrites: endWrites}
		go func() {
			if outside.beat(writing) != nil {
				end()
			}
		}()
		duplex.Join(allowed, outside, inside)
	}}, nil
}

// tunnel is a stream of bytes in a WebSocket. Its half-close is a message, since few proxies pass on TCP's.
type tunnel struct {
	net.Conn
	socket    *websocket.Conn
	message   io.Reader
	endWrites func()
}

func (t *tunnel) NetConn() net.Conn { return t.Conn }

// beat keeps proxies from closing a quiet connection. A pong, unlike a ping, needs no answer.
func (t *tunnel) beat(ctx context.Context) (err error) {
	for err == nil && beacon.Sleep(ctx, agent.KeepaliveInterval) {
		err = t.socket.WriteControl(websocket.PongMessage, nil, time.Time{})
	}
	return err
}

func (t *tunnel) Read(into []byte) (n int, err error) {
	if t.message == nil {
		if t.message, err = t.next(); err != nil {
			return 0, err
		}
	}
	if n, err = t.message.Read(into); errors.Is(err, io.EOF) {
		t.message, err = nil, nil
	}
	return n, err
}

func (t *tunnel) next() (io.Reader, error) {
	kind, message, err := t.socket.NextReader()
	if websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseNoStatusReceived) {
		return nil, io.EOF
	} else if err != nil || kind == websocket.BinaryMessage {
		return message, err
	}
	if text, _ := io.ReadAll(io.LimitReader(message, int64(len(api.PortEOF))+1)); string(text) == api.PortEOF {
		return nil, io.EOF
	}
	refusal := errors.New("send bytes as binary messages; the only text message is " + api.PortEOF)
	t.farewell(websocket.CloseUnsupportedData, refusal.Error())
	return nil, refusal
}

func (t *tunnel) Write(data []byte) (int, error) {
	if err := t.socket.WriteMessage(websocket.BinaryMessage, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (t *tunnel) CloseWrite() error {
	t.endWrites()
	return t.socket.WriteMessage(websocket.TextMessage, []byte(api.PortEOF))
}

func (t *tunnel) Close() error {
	t.farewell(websocket.CloseNormalClosure, "")
	return t.socket.Close()
}

func (t *tunnel) farewell(code int, reason string) {
	_ = t.socket.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Now().Add(closePatience))
}
