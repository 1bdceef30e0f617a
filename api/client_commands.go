package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// MaxStdinBytes is the most standard input that one call carries.
const MaxStdinBytes = 4 << 20

func commandsPath(sandbox string) string { return sandboxPath(sandbox) + "/commands" }

func commandPath(sandbox, id string) string { return commandsPath(sandbox) + "/" + url.PathEscape(id) }

// Run runs a command to its end, or only starts it if it is a background one.
func (c *Client) Run(ctx context.Context, sandbox string, run RunCommand) (CommandResult, error) {
	return call[CommandResult](ctx, c, http.MethodPost, commandsPath(sandbox), run)
}

// Command describes one command.
func (c *Client) Command(ctx context.Context, sandbox, id string) (Command, error) {
	return call[Command](ctx, c, http.MethodGet, commandPath(sandbox, id), nil)
}

// Commands lists a sandbox's running commands and its latest finished ones.
func (c *Client) Commands(ctx context.Context, sandbox string) ([]Command, error) {
	return wholeList[Command](ctx, c, commandsPath(sandbox))
}

// Signal sends a signal such as "SIGTERM". "SIGKILL" ends the whole process tree.
func (c *Client) Signal(ctx context.Context, sandbox, id, signal string) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, commandPath(sandbox, id)+"/signal", SignalCommand{Signal: signal})
	return err
}

// WriteStdin sends data to a command started with OpenStdin, waiting for it to
// read what came before. With last it then closes the input.
func (c *Client) WriteStdin(ctx context.Context, sandbox, id string, data []byte, last bool) error {
	for {
		part := data[:min(len(data), MaxStdinBytes)]
		path := commandPath(sandbox, id) + "/stdin?close=" + strconv.FormatBool(last && len(part) == len(data))
		_, err := call[struct{}](ctx, c, http.MethodPost, path, part)
		if CodeOf(err) == CodeStdinFull {
			continue
		}
		if data = data[len(part):]; err != nil || len(data) == 0 {
			return err
		}
	}
}

// ResizeTerminal sets the size of the terminal of a command that was started with one.
func (c *Client) ResizeTerminal(ctx context.Context, sandbox, id string, size TerminalSize) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, commandPath(sandbox, id)+"/resize", size)
	return err
}
