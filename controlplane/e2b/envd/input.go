package envd

import (
	"context"
	"io"

	"connectrpc.com/connect"

	"github.com/yurt-sandbox/yurt/controlplane"
)

func (s *server) routeInput() {
	s.rpc(processService+"SendInput", "writeStdin", unaryHandler(s, processService+"SendInput", s.sendInput), func(c *call) (message io.Reader) {
		message, c.longInput = splitInput(steadyBody(c))
		return message
	})
	receiving(s, processService+"StreamInput", "writeStdin", s.streamInput)
	unary(s, processService+"CloseStdin", "writeStdin", s.closeInput)
}

// input is the part of a request that has bytes for a process.
type input struct {
	Input struct {
		Stdin []byte `json:"stdin"`
		Pty   []byte `json:"pty"`
	} `json:"input"`
}

func (in input) bytes() []byte { return append(in.Input.Stdin, in.Input.Pty...) }

type inputRequest struct {
	selection
	input
}

func (s *server) sendInput(ctx context.Context, c call, in *inputRequest) (none, error) {
	process, err := s.find(ctx, c, in.selection)
	switch {
	case err != nil:
	case c.longInput != nil:
		err = copyInput(c.longInput, func(part []byte) error { return process.Write(ctx, part) })
	default:
		err = process.Write(ctx, in.bytes())
	}
	if err != nil && c.longInput != nil {
		c.discardBody(ctx)
	}
	return none{}, err
}

type inputEvent struct {
	Start     *selection `json:"start"`
	Data      *input     `json:"data"`
	Keepalive *none      `json:"keepalive"`
}

// streamInput reads no message until the guest has taken the one before.
func (s *server) streamInput(ctx context.Context, c call, in *connect.ClientStream[inputEvent]) (err error) {
	var process *controlplane.Process
	for in.Receive() {
		switch event := in.Msg(); {
		case event.Start != nil:
			process, err = s.find(ctx, c, *event.Start)
		case event.Data != nil && process == nil:
			err = invalid("a stream of input must begin with a start event")
		case event.Data != nil:
			err = process.Write(ctx, event.Data.bytes())
		}
		if err != nil {
			return err
		}
	}
	return in.Err()
}

func (s *server) closeInput(ctx context.Context, c call, in *selection) (none, error) {
	process, err := s.find(ctx, c, *in)
	if err == nil {
		err = process.CloseInput(ctx)
	}
	return none{}, err
}
