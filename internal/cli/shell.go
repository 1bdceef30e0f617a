package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	// typeAhead is how many reads may wait for a sandbox that takes no input, with ~. still seen.
	typeAhead        = 1024
	lastKeysPatience = time.Second
)

var errDetached = errors.New("detached")

func (a *app) shell() *cobra.Command {
	var attach string
	command := &cobra.Command{
		Use: "shell [flags] ID [-- COMMAND...]", Short: "Open a terminal in a sandbox, as ssh would", Args: cobra.MinimumNArgs(1),
		Long: "Open a terminal in a sandbox, as ssh would.\n\nIt outlasts a restart of any service, and a suspend. Typing ~. at the start of a line detaches,\n" +
			"and so does closing the window; the shell runs on, for --attach.\n\n" + exitCodes,
	}
	flags := addCommandFlags(command)
	command.Flags().StringVar(&attach, "attach", "", "go back to this terminal, or with \"last\" to the latest that still runs")
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
		run := flags.command(nil)
		run.Cmd = strings.Join(args[1:], " ")
		t := &terminal{client: client, sandbox: args[0], command: attach}
		switch interactive := term.IsTerminal(int(os.Stdin.Fd())); {
		case attach != "" && (run.Cmd != "" || !interactive):
			return errors.New("--attach needs a terminal, and takes no command")
		case !interactive:
			run.Cmd = cmp.Or(run.Cmd, api.LoginShell)
			return a.newSession(client).run(ctx, t.sandbox, run)
		}
		return t.run(ctx, run)
	})
	return command
}

// terminal joins this process's terminal to a command's.
type terminal struct {
	client           *api.Client
	sandbox, command string
}

func windowSize() api.TerminalSize {
	columns, rows, _ := term.GetSize(int(os.Stdin.Fd()))
	return api.TerminalSize{Rows: uint16(cmp.Or(rows, 24)), Columns: uint16(cmp.Or(columns, 80))}
}

func (t *terminal) findLast(ctx context.Context) error {
	commands, err := t.client.Commands(ctx, t.sandbox)
	for _, command := range slices.Backward(commands) {
		if command.Running && command.Terminal {
			t.command = command.ID
			return nil
		}
	}
	return cmp.Or(err, fmt.Errorf("sandbox %s has no terminal to attach to", t.sandbox))
}

func (t *terminal) run(ctx context.Context, run api.RunCommand) error {
	if t.command == "last" {
		if err := t.findLast(ctx); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, detach := context.WithCancelCause(ctx)
	defer detach(nil)

	// Raw only once it is attached, so that Ctrl-C ends a wait for the sandbox to wake.
	restore := func() {}
	join := func(command api.Command) {
		t.command = command.ID
		if cooked, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
			restore = func() { _ = term.Restore(int(os.Stdin.Fd()), cooked) }
		}
		typed := make(chan []byte, typeAhead)
		go func() { readKeys(typed); time.Sleep(lastKeysPatience); detach(errDetached) }()
		go func() { detach(t.forwardKeys(ctx, typed)) }()
		go t.forwardSize(ctx)
	}
	watcher := api.Watcher{Stdout: os.Stdout, Stderr: os.Stdout, Started: join}
	var ended api.Command
	var err error
	if t.command == "" {
		run.Terminal = new(windowSize())
		if name := os.Getenv("TERM"); name != "" && !strings.HasPrefix(name, "xterm") {
			// Others' own xterm names are rarely in an image's terminfo, and its default serves for them.
			run.Env = map[string]string{"TERM": name}
		}
		ended, err = t.client.Stream(ctx, t.sandbox, run, watcher)
	} else if ended, err = t.client.Command(ctx, t.sandbox, t.command); err == nil {
		join(ended)
		ended, err = t.client.Attach(ctx, t.sandbox, t.command, watcher)
	}
	restore()

	switch cause := context.Cause(ctx); {
	case err == nil:
		return exitFor(ended)
	case t.command == "" || cause == nil:
		return err
	case !errors.Is(cause, errDetached):
		return fmt.Errorf("%w; `yurt shell %s --attach %s` goes back", cause, t.sandbox, t.command)
	}
	fmt.Fprintf(os.Stderr, "\nyurt: detached; `yurt shell %s --attach %s` goes back\n", t.sandbox, t.command)
	return nil
}

// readKeys returns when the user detaches.
func readKeys(into chan<- []byte) {
	defer close(into)
	buffer, keys := make([]byte, 32<<10), escapes{lineStart: true}
	for {
		n, err := os.Stdin.Read(buffer)
		typed, detached := keys.filter(buffer[:n])
		if len(typed) > 0 {
			into <- typed
		}
		if detached || err != nil {
			return
		}
	}
}

// forwardKeys returns why the terminal should be left.
func (t *terminal) forwardKeys(ctx context.Context, keys <-chan []byte) error {
	for typed := range keys {
		// After the first two, the output's side says how the command ended.
		err := t.client.WriteStdin(ctx, t.sandbox, t.command, typed, false)
		if code := api.CodeOf(err); code != api.CodeStdinClosed && code != api.CodeSandboxNotRunning && err != nil {
			return err
		}
	}
	return errDetached
}

func (t *terminal) forwardSize(ctx context.Context) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for {
		_ = t.client.ResizeTerminal(ctx, t.sandbox, t.command, windowSize())
		select {
		case <-resized:
		case <-ctx.Done():
			return
		}
	}
}

// escapes reads ssh's: at the start of a line, ~. detaches and ~~ is one tilde.
type escapes struct{ lineStart, tilde bool }

func (e *escapes) filter(keys []byte) (typed []byte, detached bool) {
	for _, key := range keys {
		switch {
		case e.tilde && key == '.':
			return typed, true
		case e.tilde && key != '~':
			typed = append(typed, '~', key)
		case e.lineStart && key == '~':
			e.lineStart, e.tilde = false, true
			continue
		default:
			typed = append(typed, key)
		}
		e.lineStart, e.tilde = key == '\r' || key == '\n', false
	}
	return typed, false
}
