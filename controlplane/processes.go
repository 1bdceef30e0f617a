package controlplane

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	maxTagBytes = 256
	// processPatience is a Process's stallLimit. It is long, since its readers cannot come
	// back for what they missed, and it is under the gateway's own.
	processPatience = 4 * time.Minute
)

// Launch is a command for callers that know it by pid or tag, and not by id.
type Launch struct {
	// A relative Cwd starts at the user's home.
	api.RunCommand
	Tag string
	// BaseEnv gives variables that the sandbox's and the command's own override.
	BaseEnv func(api.Sandbox) map[string]string
}

// LaunchProcess is RunCommand, except that its stream ends when the sandbox is put to sleep.
func (s *Service) LaunchProcess(ctx context.Context, caller Caller, sandbox string, launch Launch, sink Sink) (api.Command, error) {
	if err := cmp.Or(checkCommand(launch.RunCommand), tooLarge("cwd", len(launch.Cwd), maxPathBytes), tooLarge("tag", len(launch.Tag), maxTagBytes)); err != nil {
		return api.Command{}, err
	}
	g, err := s.guest(ctx, caller, sandbox)
	if err != nil {
		return api.Command{}, err
	}
	start := startOf(store.NewID("c"), launch.RunCommand)
	start.Follow, start.FromHome, start.Tag, start.BaseEnv = true, true, launch.Tag, launch.BaseEnv(describe(g.row))
	return (&Process{guest: g, status: agent.Status{ID: start.ID}}).follow(ctx, &start, sink)
}

// Process is one request's hold on a command that was running when it was found.
type Process struct {
	guest  *guest
	status agent.Status
}

// FindProcess looks among the running commands, however they were started.
func (s *Service) FindProcess(ctx context.Context, caller Caller, sandbox string, selector agent.Selector) (*Process, error) {
	if err := tooLarge("tag", len(selector.Tag), maxTagBytes); err != nil {
		return nil, err
	}
	g, err := s.guest(ctx, caller, sandbox)
	if err != nil {
		return nil, err
	}
	p := &Process{guest: g}
	return p, p.find(ctx, selector)
}

func (p *Process) find(ctx context.Context, selector agent.Selector) error {
	return p.call(ctx, func(guest agent.Client) (err error) { p.status, err = guest.Find(ctx, selector); return err })
}

func (p *Process) call(ctx context.Context, try func(agent.Client) error) error {
	p.guest.heardAt = time.Now()
	return p.guest.call(ctx, try)
}

// Follow passes what the command has written since it was found to sink, until it ends
// or the sandbox is put to sleep.
func (p *Process) Follow(ctx context.Context, sink Sink) (api.Command, error) {
	return p.follow(ctx, nil, sink)
}

func (p *Process) follow(ctx context.Context, start *agent.Start, sink Sink) (api.Command, error) {
	p.guest.endsWithSleep = true
	return (&follower{guest: p.guest, id: p.status.ID, start: start, offset: p.status.OutputEnd, sink: sink, once: &once{}, patience: processPatience}).run(ctx)
}

// Write appends input of any size, and waits while the command leaves it unread.
func (p *Process) Write(ctx context.Context, data []byte) error {
	for part := range slices.Chunk(data, partBytes) {
		if err := p.input(ctx, part, false); err != nil {
			return err
		}
	}
	return nil
}

// CloseInput ends the command's standard input, after all that was written to it.
func (p *Process) CloseInput(ctx context.Context) error {
	if p.status.Terminal {
		return invalid("a terminal's input cannot be closed; send it Ctrl-D, the byte 4")
	}
	return p.input(ctx, nil, true)
}

func (p *Process) input(ctx context.Context, data []byte, last bool) error {
	input := agent.Input{ID: p.status.ID, Token: store.NewID("t"), Close: last}
	for first := time.Now(); time.Since(first) < partPatience; {
		began := time.Now()
		err := p.call(ctx, func(guest agent.Client) error { return guest.Input(ctx, input, data) })
		if api.CodeOf(err) == api.CodeStdinClosed {
			// That it has ended, if it has, is the better answer.
			return cmp.Or(p.find(ctx, agent.Selector{PID: p.status.PID}), err)
		}
		// An honest guest has waited for seconds before it says so.
		if api.CodeOf(err) != api.CodeStdinFull || time.Since(began) < time.Second {
			return err
		}
	}
	return api.Problemf(api.CodeStdinFull, "the command has left its input unread for %v, so the rest of this was not written", partPatience)
}

// Signal takes one of Linux's numbers.
func (p *Process) Signal(ctx context.Context, number int) error {
	signal := agent.Signal{ID: p.status.ID, Token: store.NewID("t"), Number: number}
	return p.call(ctx, func(guest agent.Client) error { return guest.Signal(ctx, signal) })
}

// Resize sets the size of the command's terminal.
func (p *Process) Resize(ctx context.Context, size api.TerminalSize) error {
	resize := agent.Resize{ID: p.status.ID, Rows: size.Rows, Columns: size.Columns}
	return p.call(ctx, func(guest agent.Client) error { return guest.Resize(ctx, resize) })
}

// Processes gives take the running commands as they were asked for, by pid.
func (s *Service) Processes(ctx context.Context, caller Caller, sandbox string, take func(agent.Process) error) error {
	g, err := s.guest(ctx, caller, sandbox)
	for after, more := 0, true; more && err == nil; {
		var page agent.ProcessPage
		if err := g.call(ctx, func(guest agent.Client) (err error) { page, err = guest.Processes(ctx, after); return err }); err != nil {
			return err
		}
		for _, process := range page.Processes {
			if process.PID <= after || len(process.Argv) == 0 {
				return errGuestProtocol
			}
			if err := cmp.Or(take(process), g.heard()); err != nil {
				return err
			}
			after = process.PID
		}
		more = page.More && len(page.Processes) > 0
	}
	return err
}

// Ping succeeds if the sandbox's agent answers. Like any call to it, it is activity, and may wake the sandbox.
func (s *Service) Ping(ctx context.Context, caller Caller, sandbox string) error {
	return s.withGuest(ctx, caller, sandbox, func(guest agent.Client) error { return guest.Hello(ctx) })
}
