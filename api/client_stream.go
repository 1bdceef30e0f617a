package api

import (
	"context"
	"io"
	"net/http"
	"strconv"
)

// Watcher receives a command's events. Any field may be nil.
type Watcher struct {
	Stdout, Stderr io.Writer
	// Started is called by Stream, once, before any output.
	Started func(Command)
	// Gap is called where output was lost because this reader fell behind.
	Gap func(Gap)
}

// Stream runs a command and passes on its output as it comes. After a broken
// connection it resumes where it was. Ending ctx leaves the command running.
func (c *Client) Stream(ctx context.Context, sandbox string, run RunCommand, watcher Watcher) (Command, error) {
	r, err := newRequest(http.MethodPost, commandsPath(sandbox), run)
	if err != nil {
		return Command{}, err
	}
	return c.follow(ctx, r, watcher)
}

// Attach passes on a command's output, from the oldest that is kept, until it ends.
func (c *Client) Attach(ctx context.Context, sandbox, id string, watcher Watcher) (Command, error) {
	r, err := newRequest(http.MethodGet, commandPath(sandbox, id)+"/events", nil)
	if err != nil {
		return Command{}, err
	}
	return c.follow(ctx, r, watcher)
}

// AttachFrom is Attach from an offset, which counts the bytes of both streams, lost ones included.
func (c *Client) AttachFrom(ctx context.Context, sandbox, id string, offset uint64, watcher Watcher) (Command, error) {
	header := http.Header{}
	header.Set("Last-Event-ID", strconv.FormatUint(offset, 10))
	return c.follow(ctx, &request{method: http.MethodGet, path: commandPath(sandbox, id) + "/events", header: header}, watcher)
}

func (c *Client) follow(ctx context.Context, r *request, watcher Watcher) (Command, error) {
	r.header.Set("Accept", "text/event-stream")
	f := follower{request: r, watcher: watcher}
	err := c.readStream(ctx, r, f.take)
	return f.command, err
}

// follower turns its request into the one that resumes the stream.
type follower struct {
	request *request
	watcher Watcher
	command Command
	output  outputDecoder
}

func (f *follower) take(id, event string, data []byte, progress func()) error {
	if err := f.dispatch(event, data); err != nil {
		return err
	}
	if id != "" {
		f.request.header.Set("Last-Event-ID", id)
	}
	progress()
	return nil
}

func (f *follower) dispatch(event string, data []byte) error {
	switch event {
	case EventStart:
		return with(data, func(command Command) error {
			f.command = command
			f.request.method, f.request.body = http.MethodGet, nil
			f.request.path += "/" + command.ID + "/events"
			if f.watcher.Started != nil {
				f.watcher.Started(command)
			}
			return nil
		})
	case EventStdout:
		return f.output.pass(data, f.watcher.Stdout)
	case EventStderr:
		return f.output.pass(data, f.watcher.Stderr)
	case EventGap:
		return with(data, func(gap Gap) error {
			if f.watcher.Gap != nil {
				f.watcher.Gap(gap)
			}
			return nil
		})
	case EventExit:
		return with(data, func(command Command) error { f.command = command; return nil })
	case EventError:
		return with(data, func(problem *Problem) error { return problem })
	default:
		return nil
	}
}
