package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
)

// Transport carries calls to one guest.
type Transport interface {
	// RoundTrip sends a request and passes each reply frame to receive, up to and
	// including the final one. An error from receive abandons the call.
	RoundTrip(ctx context.Context, request Frame, receive func(Frame) error) error
}

// Client makes calls to one guest and checks what comes back.
type Client struct{ Transport Transport }

// Stream receives what a call sends before its result. Any field may be nil.
// While a function blocks, the command's output is held back for it.
type Stream struct {
	Started   func(Status) error
	Output    func(Output) error
	Keepalive func() error
	File      func(FileEvent) error
}

// Hello checks that the agent is up and speaks this protocol.
func (c Client) Hello(ctx context.Context) error {
	var hello Hello
	if err := c.call(ctx, Request{Hello: &struct{}{}}, Stream{}, &hello); err != nil {
		return err
	}
	if hello.Version != Version {
		return fmt.Errorf("%w: it speaks version %d, not %d", ErrProtocol, hello.Version, Version)
	}
	return nil
}

// Identify gives the guest its identity.
func (c Client) Identify(ctx context.Context, identity Identity) error {
	return c.call(ctx, Request{Identify: &identity}, Stream{}, nil)
}

// Trust makes the tools of later commands accept certificates under a root.
func (c Client) Trust(ctx context.Context, trust Trust) error {
	return c.call(ctx, Request{Trust: &trust}, Stream{}, nil)
}

// Rehearse has the guest go through the motions of Trust, and keep nothing.
func (c Client) Rehearse(ctx context.Context) error {
	return c.call(ctx, Request{Rehearse: &struct{}{}}, Stream{}, nil)
}

// Freeze stops the guest's commands until Thaw. unixNano is the host's clock.
func (c Client) Freeze(ctx context.Context, unixNano int64) error {
	return c.call(ctx, Request{Freeze: &Freeze{unixNano}}, Stream{}, nil)
}

// Thaw lets them run again.
func (c Client) Thaw(ctx context.Context, thaw Thaw) error {
	return c.call(ctx, Request{Thaw: &thaw}, Stream{}, nil)
}

// Flush returns once the guest has written all that it holds to its disks.
func (c Client) Flush(ctx context.Context) error {
	return c.call(ctx, Request{Flush: &struct{}{}}, Stream{}, nil)
}

// Inherit tells the guest that it is in a new VM.
func (c Client) Inherit(ctx context.Context, inherit Inherit) error {
	return c.call(ctx, Request{Inherit: &inherit}, Stream{}, nil)
}

// Mount mounts a volume, unless that has been done.
func (c Client) Mount(ctx context.Context, mount Mount) error {
	return c.call(ctx, Request{Mount: &mount}, Stream{}, nil)
}

// Start starts a command. With start.Follow it streams until the command ends.
func (c Client) Start(ctx context.Context, start Start, stdin []byte, stream Stream) (Status, error) {
	return c.status(ctx, Request{Start: &start, Data: stdin}, stream)
}

// Attach streams a command's output from offset until the command ends.
func (c Client) Attach(ctx context.Context, id string, offset uint64, stream Stream) (Status, error) {
	return c.status(ctx, Request{Attach: &Attach{ID: id, Offset: offset}}, stream)
}

// Get describes a command.
func (c Client) Get(ctx context.Context, id string) (Status, error) {
	return c.status(ctx, Request{Get: &Target{ID: id}}, Stream{})
}

// List describes the running commands and the latest finished ones.
func (c Client) List(ctx context.Context) ([]Status, error) {
	var statuses []Status
	if err := c.call(ctx, Request{List: &struct{}{}}, Stream{}, &statuses); err != nil {
		return nil, err
	}
	for i := range statuses {
		if err := statuses[i].clean(); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

// Input appends data to a command's standard input: all of it, or none.
func (c Client) Input(ctx context.Context, input Input, data []byte) error {
	input.Token = tokenOrNew(input.Token)
	return c.call(ctx, Request{Input: &input, Data: data}, Stream{}, nil)
}

// Signal signals a command. SIGKILL ends every process that it started.
func (c Client) Signal(ctx context.Context, signal Signal) error {
	signal.Token = tokenOrNew(signal.Token)
	return c.call(ctx, Request{Signal: &signal}, Stream{}, nil)
}

// Resize sets the size of a command's terminal.
func (c Client) Resize(ctx context.Context, resize Resize) error {
	return c.call(ctx, Request{Resize: &resize}, Stream{}, nil)
}

func tokenOrNew(token string) string {
	if token == "" {
		return rand.Text()
	}
	return token
}

func (c Client) status(ctx context.Context, request Request, stream Stream) (Status, error) {
	var status Status
	if err := c.call(ctx, request, stream, &status); err != nil {
		return Status{}, err
	}
	err := status.clean()
	return status, err
}

func (c Client) call(ctx context.Context, request Request, stream Stream, result any) error {
	var refusal *Error
	err := c.Transport.RoundTrip(ctx, request.Frame(), func(frame Frame) error {
		switch frame.Kind() {
		case KindResult:
			if result == nil {
				return nil
			}
			return decode(frame, result)
		case KindError:
			// Kept aside, since an error from here would cost the connection.
			refusal = &Error{}
			return decode(frame, refusal)
		default:
			if request.Attach == nil && request.File == nil && (request.Start == nil || !request.Start.Follow) {
				return fmt.Errorf("%w: a stream in answer to a single call", ErrProtocol)
			}
			return stream.deliver(frame)
		}
	})
	if err == nil && refusal != nil {
		if refusal.Message = Printable(refusal.Message, 1024); refusal.Message == ErrUnknownOperation.Message {
			refusal.Message += olderAgentAdvice
		}
		return refusal
	}
	return err
}

func (s Stream) deliver(frame Frame) error {
	switch frame.Kind() {
	case KindStarted:
		var status Status
		if err := decode(frame, &status); err != nil {
			return err
		}
		if err := status.clean(); err != nil || s.Started == nil {
			return err
		}
		return s.Started(status)
	case KindStdout, KindStderr:
		output, err := parseOutput(frame)
		if err != nil || s.Output == nil {
			return err
		}
		return s.Output(output)
	case KindFile:
		var event FileEvent
		if err := decode(frame, &event); err != nil || s.File == nil {
			return err
		}
		return s.File(event)
	case KindKeepalive:
		if s.Keepalive == nil {
			return nil
		}
		return s.Keepalive()
	default:
		return fmt.Errorf("%w: frame kind %d in a reply", ErrProtocol, frame.Kind())
	}
}

func decode(frame Frame, into any) error {
	if err := json.Unmarshal(frame.payload(), into); err != nil {
		return fmt.Errorf("%w: a reply is not the expected JSON", ErrProtocol)
	}
	return nil
}

// clean keeps a guest from passing off its own text as the platform's verdict.
func (s *Status) clean() error {
	s.ID, s.Summary = Printable(s.ID, 64), Printable(s.Summary, 256)
	switch s.Reason {
	case "", Exited, Signaled, TimedOut, OOM:
		return nil
	default:
		return fmt.Errorf("%w: an unknown exit reason", ErrProtocol)
	}
}
