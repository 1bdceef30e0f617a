package rest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

// CommandPath names a command.
type CommandPath struct {
	SandboxPath
	Command string `path:"cid" maxLength:"64"`
}

type runInput struct {
	SandboxPath
	Idempotent
	Accept string `header:"Accept" doc:"text/event-stream streams the output."`
	Body   api.RunCommand
}

// Waking lets a caller who only watches leave a sandbox asleep.
type Waking struct {
	Wake bool `query:"wake" default:"true" doc:"With false, a sandbox that is paused or suspended is refused, and not woken."`
}

func (w Waking) on(caller controlplane.Caller) controlplane.Caller {
	caller.Watching = !w.Wake
	return caller
}

type commandInput struct {
	CommandPath
	Waking
}

type commandsInput struct {
	SandboxPath
	Waking
}

type eventsInput struct {
	CommandPath
	Waking
	LastEventID string `header:"Last-Event-ID" doc:"Resume after this event."`
}

type signalInput struct {
	CommandPath
	Idempotent
	Body api.SignalCommand
}

type stdinInput struct {
	CommandPath
	Idempotent
	Close bool `query:"close" doc:"Close the input after these bytes."`

	data    []byte
	refusal error
}

// Resolve reads the body itself, since huma would refuse an empty one.
func (in *stdinInput) Resolve(ctx huma.Context) []error {
	r, w := humago.Unwrap(ctx)
	_ = ctx.SetReadDeadline(time.Now().Add(bodyTimeout))
	var err error
	in.data, err = io.ReadAll(http.MaxBytesReader(w, r.Body, api.MaxStdinBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		in.refusal = api.Problemf(api.CodeTooLarge, "the body is over the limit of %d bytes", api.MaxStdinBytes)
	} else if err != nil {
		in.refusal = api.Problemf(api.CodeInvalidRequest, "the body was cut short, and none of it was written")
	}
	return nil
}

func (s *server) routeCommands() {
	const commands, command = "/sandboxes/{id}/commands", "/sandboxes/{id}/commands/{cid}"
	responses := func(content map[string]*huma.MediaType) map[string]*huma.Response {
		content[eventStreamType] = &huma.MediaType{Schema: s.commandEventsSchema()}
		return map[string]*huma.Response{"200": {Description: "OK", Content: content}, "default": s.problemResponse()}
	}
	route(s, huma.Operation{
		OperationID: "runCommand", Method: http.MethodPost, Path: commands, Summary: "Run a command",
		Responses: responses(map[string]*huma.MediaType{"application/json": {Schema: schemaOf[api.CommandResult](s)}}),
	}, s.runCommand)
	route(s, huma.Operation{
		OperationID: "followCommand", Method: http.MethodGet, Path: command + "/events", Summary: "Stream a command's output and its end",
		Responses: responses(map[string]*huma.MediaType{}),
	}, s.followCommand)
	route(s, huma.Operation{OperationID: "listCommands", Method: http.MethodGet, Path: commands, Summary: "List running commands and the latest finished ones"},
		func(ctx context.Context, caller controlplane.Caller, in *commandsInput) (*body[api.Page[api.Command]], error) {
			return wholeList(s.service.Commands(ctx, in.on(caller), in.Sandbox))
		})
	route(s, huma.Operation{OperationID: "getCommand", Method: http.MethodGet, Path: command, Summary: "Describe a command"},
		func(ctx context.Context, caller controlplane.Caller, in *commandInput) (*body[api.Command], error) {
			return reply(s.service.Command(ctx, in.on(caller), in.Sandbox, in.Command))
		})
	route(s, huma.Operation{OperationID: "killCommand", Method: http.MethodDelete, Path: command, Summary: "Kill a command's whole process tree"},
		func(ctx context.Context, caller controlplane.Caller, in *CommandPath) (*struct{}, error) {
			return nil, s.service.SignalCommand(ctx, caller, in.Sandbox, in.Command, "SIGKILL")
		})
	route(s, huma.Operation{OperationID: "signalCommand", Method: http.MethodPost, Path: command + "/signal", Summary: "Signal a command"},
		func(ctx context.Context, caller controlplane.Caller, in *signalInput) (*struct{}, error) {
			return nil, s.service.SignalCommand(ctx, in.on(caller), in.Sandbox, in.Command, in.Body.Signal)
		})
	route(s, huma.Operation{
		OperationID: "writeStdin", Method: http.MethodPost, Path: command + "/stdin", Summary: "Write to a command's standard input", MaxBodyBytes: api.MaxStdinBytes,
	}, func(ctx context.Context, caller controlplane.Caller, in *stdinInput) (*struct{}, error) {
		if in.refusal != nil {
			return nil, in.refusal
		}
		return nil, s.service.WriteStdin(ctx, in.on(caller), in.Sandbox, in.Command, in.data, in.Close)
	})
	s.api.OpenAPI().Paths[command+"/stdin"].Post.RequestBody = &huma.RequestBody{
		Content: map[string]*huma.MediaType{bytesType: {Schema: binarySchema}},
	}
}

func (s *server) runCommand(ctx context.Context, caller controlplane.Caller, in *runInput) (*huma.StreamResponse, error) {
	caller = in.on(caller)
	if strings.Contains(in.Accept, eventStreamType) {
		// The caller who streams sees the start event at once, so background adds nothing.
		return stream(ctx, true, func(sink *eventSink) (any, error) {
			return s.service.RunCommand(ctx, caller, in.Sandbox, in.Body, sink)
		}), nil
	}
	var output controlplane.Collector
	var sink controlplane.Sink
	if !in.Body.Background {
		sink = &output
	}
	command, err := s.service.RunCommand(ctx, caller, in.Sandbox, in.Body, sink)
	return &huma.StreamResponse{Body: func(huma.Context) {
		edge.WriteJSON(exchangeOf(ctx).w, http.StatusOK, "application/json", output.Result(command))
	}}, err
}

func (s *server) followCommand(ctx context.Context, caller controlplane.Caller, in *eventsInput) (*huma.StreamResponse, error) {
	var offset uint64
	if in.LastEventID != "" {
		var err error
		if offset, err = strconv.ParseUint(in.LastEventID, 10, 64); err != nil {
			return nil, api.Problemf(api.CodeInvalidRequest, "Last-Event-ID is %.64q, and must be the id of one of this command's events", in.LastEventID)
		}
	}
	return stream(ctx, false, func(sink *eventSink) (any, error) {
		return s.service.FollowCommand(ctx, in.on(caller), in.Sandbox, in.Command, offset, sink)
	}), nil
}
