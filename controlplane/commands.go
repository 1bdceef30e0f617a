package controlplane

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// RunCommand starts a command and passes its output to sink until it ends. With no
// sink it returns once the command has started. Commands live in the guest, so a
// caller that goes away does not end one.
func (s *Service) RunCommand(ctx context.Context, caller Caller, sandbox string, run api.RunCommand, sink Sink) (api.Command, error) {
	if run.Terminal != nil && run.Cmd == "" && len(run.Argv) == 0 {
		run.Cmd = api.LoginShell
	}
	if err := checkCommand(run); err != nil {
		return api.Command{}, err
	}
	g, err := s.guest(ctx, caller, sandbox)
	if err != nil {
		return api.Command{}, err
	}
	once, err := s.once(ctx, caller.attempt("run", sandbox, run))
	if err != nil {
		return api.Command{}, err
	}
	start := startOf(once.Subject, run)
	start.Follow = sink != nil
	stdin := append([]byte(run.Stdin), run.StdinBase64...)
	if sink != nil {
		f := &follower{guest: g, id: start.ID, sink: sink, once: once}
		if !once.Done {
			f.start, f.stdin = &start, stdin
		}
		return f.run(ctx)
	}

	var status agent.Status
	err = g.call(ctx, func(guest agent.Client) (err error) {
		if once.Done {
			status, err = guest.Get(ctx, start.ID)
		} else {
			status, err = guest.Start(ctx, start, stdin, agent.Stream{})
		}
		return err
	})
	if err == nil {
		once.finish()
	}
	return describeCommand(start.ID, status), err
}

func startOf(id string, run api.RunCommand) agent.Start {
	start := agent.Start{
		ID: id, Shell: run.Cmd, Argv: run.Argv, Cwd: run.Cwd, Env: run.Env, User: run.User,
		Timeout: seconds(run.TimeoutSeconds), OpenStdin: run.OpenStdin,
	}
	if size := run.Terminal; size != nil {
		start.Terminal, start.Rows, start.Columns = true, size.Rows, size.Columns
	}
	return start
}

// FollowCommand passes a command's output from offset to sink until it ends.
func (s *Service) FollowCommand(ctx context.Context, caller Caller, sandbox, id string, offset uint64, sink Sink) (api.Command, error) {
	g, err := s.guest(ctx, caller, sandbox)
	if err != nil {
		return api.Command{}, err
	}
	return (&follower{guest: g, id: id, offset: offset, sink: sink, once: &once{}}).run(ctx)
}

// Command describes one command.
func (s *Service) Command(ctx context.Context, caller Caller, sandbox, id string) (api.Command, error) {
	var status agent.Status
	err := s.withGuest(ctx, caller, sandbox, func(guest agent.Client) (err error) { status, err = guest.Get(ctx, id); return err })
	return describeCommand(id, status), err
}

// Commands lists the running commands and the latest finished ones.
func (s *Service) Commands(ctx context.Context, caller Caller, sandbox string) ([]api.Command, error) {
	var statuses []agent.Status
	err := s.withGuest(ctx, caller, sandbox, func(guest agent.Client) (err error) { statuses, err = guest.List(ctx); return err })
	commands := make([]api.Command, len(statuses))
	for i, status := range statuses {
		commands[i] = describeCommand(status.ID, status)
	}
	return commands, err
}

// WriteStdin appends to a command's standard input, and with last closes it.
func (s *Service) WriteStdin(ctx context.Context, caller Caller, sandbox, id string, data []byte, last bool) error {
	return s.onceInGuest(ctx, caller, sandbox, caller.attempt("stdin", sandbox, id, data, last), func(guest agent.Client, token string) error {
		return guest.Input(ctx, agent.Input{ID: id, Token: token, Close: last}, data)
	})
}

// SignalCommand sends a signal by name.
func (s *Service) SignalCommand(ctx context.Context, caller Caller, sandbox, id, signal string) error {
	number, err := agent.ParseSignal(signal)
	if err != nil {
		return invalid("%v", err)
	}
	return s.onceInGuest(ctx, caller, sandbox, caller.attempt("signal", sandbox, id, number), func(guest agent.Client, token string) error {
		return guest.Signal(ctx, agent.Signal{ID: id, Token: token, Number: number})
	})
}

// ResizeTerminal sets the size of a command's terminal.
func (s *Service) ResizeTerminal(ctx context.Context, caller Caller, sandbox, id string, size api.TerminalSize) error {
	if size.Rows == 0 || size.Columns == 0 {
		return invalid("rows and columns must be from 1 to 65535")
	}
	return s.withGuest(ctx, caller, sandbox, func(guest agent.Client) error {
		return guest.Resize(ctx, agent.Resize{ID: id, Rows: size.Rows, Columns: size.Columns})
	})
}

func (s *Service) withGuest(ctx context.Context, caller Caller, sandbox string, try func(agent.Client) error) error {
	g, err := s.guest(ctx, caller, sandbox)
	if err != nil {
		return err
	}
	return g.call(ctx, try)
}

func (s *Service) onceInGuest(ctx context.Context, caller Caller, sandbox string, attempt store.Attempt, try func(agent.Client, string) error) error {
	g, err := s.guest(ctx, caller, sandbox)
	if err != nil {
		return err
	}
	once, err := s.once(ctx, attempt)
	if err != nil || once.Done {
		return err
	}
	if err = g.call(ctx, func(guest agent.Client) error { return try(guest, once.Subject) }); err == nil {
		once.finish()
	}
	return err
}

func describeCommand(id string, status agent.Status) api.Command {
	command := api.Command{
		ID: id, Running: status.Reason == "", Summary: status.Summary, Terminal: status.Terminal, PID: status.PID, StartedAt: time.Unix(0, status.StartedAt).UTC(),
		Reason: api.Reason(status.Reason), Signal: agent.SignalName(status.Signal), DurationMS: status.Duration.Milliseconds(),
	}
	if !command.Running {
		command.ExitCode = &status.ExitCode
	}
	return command
}
