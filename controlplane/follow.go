package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	// stallLimit is how long one reader may hold up a process and its other readers.
	stallLimit = 10 * time.Second
	// maxDeliveryBytes is small because a finished delivery is the only sign that a
	// slow reader is still reading.
	maxDeliveryBytes = 16 << 10
)

var errStalled = errors.New("the reader stalled")

// Sink takes a command's output. A call may block for as long as its reader does.
type Sink interface {
	// Started comes first, and once.
	Started(api.Command) error
	Output(agent.Output) error
	// Gap says that the bytes before offset left the guest's buffer unread.
	Gap(lost, offset uint64) error
	// Keepalive comes during silence.
	Keepalive() error
}

// follower keeps one sink fed across broken connections and its own stalls. While
// it is attached the guest holds the process back for it, so it misses nothing.
type follower struct {
	guest *guest
	id    string
	sink  Sink
	once  *once
	// start is set until the guest has confirmed it.
	start   *agent.Start
	stdin   []byte
	started *api.Command
	offset  uint64
	// patience, if set, replaces stallLimit.
	patience time.Duration
}

func (f *follower) run(ctx context.Context) (api.Command, error) {
	f.guest.keepalive = f.keepalive
	var status agent.Status
	err := f.guest.call(ctx, func(guest agent.Client) (err error) {
		for {
			if status, err = f.attach(ctx, guest); !errors.Is(err, errStalled) {
				return err
			}
		}
	})
	switch {
	case f.started != nil && api.CodeOf(err) == api.CodeSandboxNotRunning:
		lost := *f.started
		lost.Running, lost.ExitCode, lost.Reason = false, nil, api.ReasonSandboxLost
		lost.DurationMS = max(0, time.Since(lost.StartedAt).Milliseconds())
		return lost, nil
	case err != nil:
		return api.Command{}, err
	case f.started == nil || status.Reason == "":
		return api.Command{}, api.Problemf(api.CodeGuestFault, "the sandbox's agent ended the stream of a command that it did not run to its end")
	}
	return describeCommand(f.id, status), f.skipTo(status.OutputEnd)
}

func (f *follower) attach(ctx context.Context, guest agent.Client) (agent.Status, error) {
	ctx, detach := context.WithCancelCause(ctx)
	defer detach(nil)
	// A stalled sink stays blocked here, but the guest is let go at once.
	deliver := func(write func() error) error {
		timer := time.AfterFunc(cmp.Or(f.patience, stallLimit), func() { detach(errStalled) })
		err := write()
		f.guest.heardAt = time.Now()
		if inTime := timer.Stop(); err != nil {
			return callerError{err}
		} else if !inTime {
			return errStalled
		}
		return nil
	}
	stream := agent.Stream{
		Started: func(status agent.Status) error {
			if f.started != nil {
				return nil
			}
			f.start, f.started = nil, new(describeCommand(f.id, status))
			f.guest.attached = true
			f.once.finish()
			return deliver(func() error { return f.sink.Started(*f.started) })
		},
		Output: func(output agent.Output) error {
			if f.started == nil || output.Offset < f.offset || output.End() < output.Offset {
				return fmt.Errorf("%w: output out of order", agent.ErrProtocol)
			}
			for part := range slices.Chunk(output.Data, maxDeliveryBytes) {
				output.Data = part
				if err := deliver(func() error { return f.pass(output) }); err != nil {
					return err
				}
				output.Offset = f.offset
			}
			return nil
		},
		Keepalive: func() error { return deliver(f.keepalive) },
	}
	if f.start != nil {
		return guest.Start(ctx, *f.start, f.stdin, stream)
	}
	return guest.Attach(ctx, f.id, f.offset, stream)
}

func (f *follower) keepalive() error {
	if f.started == nil {
		return nil
	}
	return f.sink.Keepalive()
}

func (f *follower) pass(output agent.Output) error {
	if err := f.skipTo(output.Offset); err != nil {
		return err
	}
	f.offset = output.End()
	return f.sink.Output(output)
}

func (f *follower) skipTo(offset uint64) error {
	if offset <= f.offset {
		return nil
	}
	lost := offset - f.offset
	f.offset = offset
	return f.sink.Gap(lost, offset)
}
