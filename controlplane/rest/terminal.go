package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gorilla/websocket"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane"
)

// closePatience lets the peer read the last message before the connection goes.
const closePatience = 5 * time.Second

type resizeInput struct {
	CommandPath
	Idempotent
	Body api.TerminalSize
}

type socketInput struct {
	CommandPath
	Content
	Waking
	Offset uint64 `query:"offset" doc:"How many bytes of output to skip: those that an earlier socket has had."`
}

func (s *server) routeTerminals() {
	const command = "/sandboxes/{id}/commands/{cid}"
	route(s, huma.Operation{OperationID: "resizeTerminal", Method: http.MethodPost, Path: command + "/resize", Summary: "Set the size of a command's terminal"},
		func(ctx context.Context, caller controlplane.Caller, in *resizeInput) (*struct{}, error) {
			return nil, s.service.ResizeTerminal(ctx, caller, in.Sandbox, in.Command, in.Body)
		})
	route(s, huma.Operation{
		OperationID: "attachSocket", Method: http.MethodGet, Path: command + "/socket", Summary: "Attach to a command, usually one with a terminal, by WebSocket",
		DefaultStatus: http.StatusSwitchingProtocols,
		Responses:     map[string]*huma.Response{"101": {Description: "Binary messages are input and output. Text messages are JSON."}, "default": s.problemResponse()},
	}, func(ctx context.Context, caller controlplane.Caller, in *socketInput) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(huma.Context) { (&socket{server: s, in: in, caller: in.on(caller)}).serve(ctx) }}, nil
	})
}

// socket is a controlplane.Sink that takes input too. It upgrades only once the command is found.
type socket struct {
	server *server
	in     *socketInput
	caller controlplane.Caller

	ctx     context.Context
	end     context.CancelCauseFunc
	conn    *websocket.Conn
	reading sync.WaitGroup
}

func (s *socket) serve(request context.Context) {
	s.ctx, s.end = context.WithCancelCause(request)
	defer s.end(nil)
	command, err := s.server.service.FollowCommand(s.ctx, s.caller, s.in.Sandbox, s.in.Command, s.in.Offset, s)
	if s.conn == nil {
		writeProblem(request, err)
		return
	}
	defer s.conn.Close()
	switch cause := cmp.Or(context.Cause(s.ctx), err); {
	case err == nil:
		_ = s.say(api.SocketMessage{Type: api.EventExit, Command: &command})
	case s.ctx.Err() != nil && api.CodeOf(cause) == "":
		// The peer has gone.
		return
	default:
		_ = s.say(api.SocketMessage{Type: api.EventError, Problem: &exchangeOf(request).problem(request, cause).Problem})
	}
	s.end(nil)
	_ = s.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Now().Add(closePatience))
	_ = s.conn.NetConn().SetReadDeadline(time.Now().Add(closePatience))
	s.reading.Wait()
}

func (s *socket) Started(command api.Command) (err error) {
	if s.conn, err = newUpgrader(func() {}).Upgrade(exchangeOf(s.ctx).w, s.in.request, nil); err != nil {
		return api.Problemf(api.CodeInvalidRequest, "this route needs a WebSocket handshake; the events route streams without one")
	}
	s.conn.SetReadLimit(api.MaxStdinBytes)
	s.reading.Go(s.read)
	return s.say(api.SocketMessage{Type: api.EventStart, Command: &command})
}

// read goes on to the peer's close even once the call has ended, since unread input would reset the connection.
func (s *socket) read() {
	for {
		kind, data, err := s.conn.ReadMessage()
		if err != nil {
			s.end(err)
			return
		}
		if err := s.take(kind, data); err != nil {
			s.end(err)
		}
	}
}

func (s *socket) take(kind int, data []byte) error {
	service, in := s.server.service, s.in
	// A socket can outlast its key.
	if _, err := service.Authenticate(s.ctx, keyOf(in.request)); err != nil {
		return err
	}
	if kind == websocket.TextMessage {
		var resize struct {
			Type string `json:"type"`
			api.TerminalSize
		}
		if json.Unmarshal(data, &resize) != nil || resize.Type != "resize" {
			return api.Problemf(api.CodeInvalidRequest, `a text message must be {"type": "resize", "rows": N, "columns": N}; send input as binary`)
		}
		return service.ResizeTerminal(s.ctx, s.caller, in.Sandbox, in.Command, resize.TerminalSize)
	}
	for {
		switch err := service.WriteStdin(s.ctx, s.caller, in.Sandbox, in.Command, data, false); api.CodeOf(err) {
		case api.CodeStdinFull:
		case api.CodeStdinClosed, api.CodeSandboxNotRunning:
			// The output's side says how the command ended.
			return nil
		default:
			return err
		}
	}
}

func (s *socket) say(message api.SocketMessage) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(abandonAfter))
	return s.conn.WriteJSON(message)
}

func (s *socket) Output(output agent.Output) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(abandonAfter))
	return s.conn.WriteMessage(websocket.BinaryMessage, output.Data)
}

func (s *socket) Gap(lost, _ uint64) error {
	return s.say(api.SocketMessage{Type: api.EventGap, LostBytes: lost})
}

func (s *socket) Keepalive() error {
	return s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(abandonAfter))
}
