package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
)

// session ties this process's streams and signals to one command.
type session struct {
	app     *app
	client  *api.Client
	signals chan os.Signal
}

func (a *app) newSession(client *api.Client) *session {
	s := &session{app: a, client: client, signals: make(chan os.Signal, 4)}
	signal.Notify(s.signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	// A closed pipe must come back as an error, so that there is time to tidy up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return s
}

func (s *session) run(ctx context.Context, sandbox string, run api.RunCommand) error {
	select {
	case received := <-s.signals:
		return exitError{code: 128 + int(received.(syscall.Signal))}
	default:
	}
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	// A terminal is not forwarded: typing would race with whatever comes next in the shell.
	info, err := os.Stdin.Stat()
	run.OpenStdin = err == nil && info.Mode()&os.ModeCharDevice == 0

	var stdout, stderr bytes.Buffer
	var result api.CommandResult
	watcher := api.Watcher{
		Stdout: os.Stdout,
		Stderr: os.Stderr,
		Started: func(command api.Command) {
			go s.forwardSignals(ctx, sandbox, command.ID, abandon)
			if run.OpenStdin {
				go s.forwardStdin(ctx, sandbox, command.ID, abandon)
			}
		},
		Gap: func(gap api.Gap) {
			result.Truncated = true
			fmt.Fprintf(os.Stderr, "yurt: %d bytes of output were lost because they were not read in time\n", gap.LostBytes)
		},
	}
	if s.app.json {
		watcher.Stdout, watcher.Stderr = &stdout, &stderr
	}
	result.Command, err = s.client.Stream(ctx, sandbox, run, watcher)
	if err != nil && (ctx.Err() != nil || errors.Is(err, syscall.EPIPE)) {
		_ = s.client.Signal(context.WithoutCancel(ctx), sandbox, result.ID, "SIGKILL")
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return exitError{code: 128 + int(syscall.SIGPIPE)}
	}
	if err == nil && s.app.json {
		result.SetOutput(stdout.Bytes(), stderr.Bytes())
		err = s.app.print(result)
	}
	if err != nil {
		return explainProgram(run.Argv, err)
	}
	return exitFor(result.Command)
}

func exitFor(command api.Command) error {
	switch {
	case command.ExitCode == nil:
		return exitError{125, errors.New("the sandbox was lost while the command ran")}
	case command.Reason == api.ReasonTimeout:
		return exitError{124, errors.New("the command timed out")}
	case command.Reason == api.ReasonOOM:
		return exitError{*command.ExitCode, errors.New("the command ran out of memory; create the sandbox with a larger --memory-mb")}
	case *command.ExitCode != 0:
		return exitError{code: *command.ExitCode}
	default:
		return nil
	}
}

// forwardSignals passes on the first, and gives the command up at the second.
func (s *session) forwardSignals(ctx context.Context, sandbox, id string, abandon context.CancelCauseFunc) {
	for first := true; ; first = false {
		select {
		case <-ctx.Done():
			return
		case received := <-s.signals:
			number := received.(syscall.Signal)
			if !first {
				signal.Stop(s.signals)
				abandon(exitError{code: 128 + int(number)})
				return
			}
			go func() { _ = s.client.Signal(ctx, sandbox, id, unix.SignalName(number)) }()
		}
	}
}

func (s *session) forwardStdin(ctx context.Context, sandbox, id string, abandon context.CancelCauseFunc) {
	buffer := make([]byte, 1<<20)
	for {
		n, readErr := os.Stdin.Read(buffer)
		// The HTTP client may still hold a body after its call has returned.
		err := s.client.WriteStdin(ctx, sandbox, id, bytes.Clone(buffer[:n]), readErr != nil)
		if code := api.CodeOf(err); err != nil && code != api.CodeStdinClosed && code != api.CodeSandboxNotRunning {
			abandon(fmt.Errorf("send standard input: %w", err))
		}
		if err != nil || readErr != nil {
			return
		}
	}
}
