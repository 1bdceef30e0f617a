package envd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

const (
	processService    = "/process.Process/"
	filesystemService = "/filesystem.Filesystem/"

	maxMessageBytes = 8 << 20
)

// jsonCodec reads and writes this package's messages, which follow protobuf's JSON.
type jsonCodec string

func (c jsonCodec) Name() string { return string(c) }

func (jsonCodec) Marshal(message any) ([]byte, error) { return json.Marshal(message) }

func (jsonCodec) Unmarshal(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the field %.200q has the wrong type, or is out of range", mistyped.Field)
	} else if name, unknown := strings.CutPrefix(fmt.Sprint(err), "json: unknown field "); unknown {
		return fmt.Errorf("Yurt does not support the option %.200s", name)
	} else if err != nil {
		// Not wrapped, since an io.EOF would pass for the end of a stream.
		return fmt.Errorf("it is not one JSON object of the right form: %.200s", err.Error())
	} else if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errors.New("it is not one JSON object, since more follows that")
	}
	return nil
}

var (
	rpcOptions = connect.WithHandlerOptions(
		connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")), connect.WithReadMaxBytes(maxMessageBytes),
		// No SDK compresses a message, and a few bytes could then claim the whole limit.
		connect.WithCompression("gzip", nil, nil),
	)
	rpcErrors = connect.NewErrorWriter(rpcOptions)
)

type none struct{}

type callKey struct{}

func callOf(ctx context.Context) call { return ctx.Value(callKey{}).(call) }

// rpc lets a caller in before any of its message is read.
func (s *server) rpc(procedure string, action controlplane.Action, handler http.Handler, body func(*call) io.Reader) {
	s.route("POST "+procedure, action, func(ctx context.Context, c call) error {
		if err := c.requireJSON(); err != nil {
			return err
		}
		// Closing the real body would wait for the rest of it.
		message := io.NopCloser(body(&c))
		c.answer = &rpcAnswer{ResponseWriter: c.w}
		r := c.WithContext(context.WithValue(ctx, callKey{}, c))
		r.Body = message
		handler.ServeHTTP(c.answer, r)
		return c.answer.instead
	})
}

func (c call) requireJSON() error {
	if contentType := c.Header.Get("Content-Type"); !strings.Contains(contentType, "json") {
		return invalid("Yurt supports only Connect's JSON codec, and the Content-Type is %.64q", contentType)
	}
	return nil
}

func steadyBody(c *call) io.Reader { return edge.SteadyBody(c.w, c.Request) }

func unary[In, Out any](s *server, procedure string, action controlplane.Action, handle func(context.Context, call, *In) (Out, error)) {
	s.rpc(procedure, action, unaryHandler(s, procedure, handle), steadyBody)
}

func unaryHandler[In, Out any](s *server, procedure string, handle func(context.Context, call, *In) (Out, error)) http.Handler {
	return connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, callOf(ctx), in)
		return &out, s.rpcError(ctx, callOf(ctx), err)
	}, rpcOptions)
}

func streaming[In, Out any](s *server, procedure string, action controlplane.Action, handle func(context.Context, call, *In, func(*Out) error) error) {
	s.rpc(procedure, action, connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, in *In, out *connect.ServerStream[Out]) error {
		// For a proxy in front, which would otherwise hold output back.
		out.ResponseHeader().Set("X-Accel-Buffering", "no")
		return s.rpcError(ctx, callOf(ctx), handle(ctx, callOf(ctx), in, out.Send))
	}, rpcOptions), steadyBody)
}

// receiving serves a stream of messages, which may be silent until the call's own time limit.
func receiving[In any](s *server, procedure string, action controlplane.Action, handle func(context.Context, call, *connect.ClientStream[In]) error) {
	s.rpc(procedure, action, connect.NewClientStreamHandlerSimple(procedure, func(ctx context.Context, in *connect.ClientStream[In]) (*none, error) {
		c := callOf(ctx)
		control := http.NewResponseController(c.w)
		if deadline, limited := ctx.Deadline(); limited {
			_ = control.SetReadDeadline(deadline)
		}
		err := handle(ctx, c, in)
		if err != nil {
			// Or the server would wait for the rest of the stream before it answered.
			c.w.Header().Set("Connection", "close")
			_ = control.SetReadDeadline(time.Now().Add(lingerLimit))
		}
		return &none{}, s.rpcError(ctx, c, err)
	}, rpcOptions), func(c *call) io.Reader { return c.Body })
}

// rpcAnswer gives up on a reader that never comes back.
type rpcAnswer struct {
	http.ResponseWriter
	begun bool
	// instead is a failure to send in place of whatever Connect writes.
	instead error
}

func (a *rpcAnswer) WriteHeader(status int) {
	if a.instead == nil {
		a.ResponseWriter.WriteHeader(status)
	}
}

func (a *rpcAnswer) Write(data []byte) (int, error) {
	if a.instead != nil {
		return len(data), nil
	}
	a.begun = true
	_ = http.NewResponseController(a.ResponseWriter).SetWriteDeadline(time.Now().Add(edge.WritePatience))
	return a.ResponseWriter.Write(data)
}

func (a *rpcAnswer) Flush() {
	if a.instead == nil {
		_ = http.NewResponseController(a.ResponseWriter).Flush()
	}
}
