package mcptools

import (
	"cmp"
	"context"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	// runWait is under the minute after which many clients give a call up.
	runWait, outputWait, maxWaitSeconds = 30, 2, 600
	maxTimeoutSeconds                   = 365 * 24 * 60 * 60
	// maxOffset is the largest whole number that every JSON reader keeps exact.
	maxOffset = 1<<53 - 1
)

type runInput struct {
	target
	Command        string            `json:"command" jsonschema:"A line or a script for bash -c, or sh -c where there is no bash."`
	Cwd            string            `json:"cwd,omitempty" jsonschema:"The folder to run in. Defaults to the template's, or the home folder."`
	Env            map[string]string `json:"env,omitempty" jsonschema:"Variables for this command."`
	Stdin          string            `json:"stdin,omitempty" jsonschema:"All of its standard input. Defaults to none."`
	WaitSeconds    float64           `json:"wait_seconds,omitempty" jsonschema:"How long to wait for its end before returning with it still running. Defaults to 30."`
	TimeoutSeconds float64           `json:"timeout_seconds,omitempty" jsonschema:"Kill it and all that it started after this long. Defaults to never."`
}

type commandInput struct {
	target
	CommandID string `json:"command_id" jsonschema:"From run_command."`
}

type outputInput struct {
	commandInput
	Offset      uint64  `json:"offset,omitempty" jsonschema:"The byte to start at, as an earlier result gave it. Defaults to 0."`
	Length      uint64  `json:"length,omitempty" jsonschema:"Stop after this many bytes. Defaults to all."`
	WaitSeconds float64 `json:"wait_seconds,omitempty" jsonschema:"How long to wait for a running command to end. Defaults to 2."`
}

func (s *server) addCommandTools() {
	add(s, mcp.Tool{
		Name: "run_command", Title: "Run a command",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(len(s.Network.Allow) > 0 || s.confinedTo != "")},
		Description: "Run a shell command in a sandbox, and get its exit code and its output, with stdout and stderr together. " +
			"Each call is a new shell with no terminal, so cd and export do not carry over. " +
			"A command that outlasts wait_seconds keeps running in the background, and read_output follows it. " +
			"So start a server with wait_seconds 1 and no &, which would lose its output. " +
			fmt.Sprintf("Output over %d bytes is trimmed to its start and its end.", s.OutputBytes),
	}, func(a arguments) {
		a["command"].MinLength = new(1)
		a.between("wait_seconds", 1, maxWaitSeconds)
		a.between("timeout_seconds", 0, maxTimeoutSeconds)
	}, s.run)
	add(s, mcp.Tool{
		Name: "read_output", Title: "Read a command's output", Annotations: readOnly(),
		Description: "Check on a command that is still running, wait for it to end, or read output that was trimmed. " +
			"A sandbox keeps at most the last 2 MiB of a command's output, so send more than that to a file.",
	}, func(a arguments) {
		a.between("offset", 0, maxOffset)
		a.between("length", 2*utf8.UTFMax, maxOffset)
		a.between("wait_seconds", 1, maxWaitSeconds)
	}, s.output)
	add(s, mcp.Tool{
		Name: "stop_command", Title: "Stop a command", Annotations: destructive(),
		Description: "Kill a running command and all that it started. Its output stays readable.",
	}, nil, s.stop)
}

// wait is cut so that a sandbox does not expire during a call on it.
func (s *server) wait(seconds float64) time.Duration {
	return min(time.Duration(seconds*float64(time.Second)), s.TTL/2)
}

func (s *server) run(ctx context.Context, in runInput) ([]mcp.Content, error) {
	id, err := s.enter(ctx, in.target)
	if err != nil {
		return nil, err
	}
	r := newReading(ctx, s.OutputBytes, 0, 0)
	defer r.stop()
	watcher := r.watcher()
	// A sandbox that has to wake first does not use up the wait.
	watcher.Started = func(api.Command) { r.stopAfter(s.wait(cmp.Or(in.WaitSeconds, runWait))) }
	command, err := s.client.Stream(r.ctx, id, api.RunCommand{Cmd: in.Command, Cwd: in.Cwd, Env: in.Env, Stdin: in.Stdin, TimeoutSeconds: in.TimeoutSeconds}, watcher)
	switch {
	case err == nil || r.stopped():
		return say("%s", r.report(command, err != nil)), nil
	case command.ID != "":
		return nil, fmt.Errorf("command_id %s started and may still be running, so check with read_output before running it again: %w", command.ID, err)
	default:
		return nil, err
	}
}

func (s *server) output(ctx context.Context, in outputInput) ([]mcp.Content, error) {
	id, err := s.enter(ctx, in.target)
	if err != nil {
		return nil, err
	}
	// A stream that is left before its end does not say how its command stands.
	command, err := s.client.Command(ctx, id, in.CommandID)
	if err != nil {
		return nil, err
	}
	r := newReading(ctx, s.OutputBytes, in.Offset, in.Length)
	defer r.stop()
	if command.Running {
		r.stopAfter(s.wait(cmp.Or(in.WaitSeconds, outputWait)))
	}
	ended, err := s.client.AttachFrom(r.ctx, id, in.CommandID, in.Offset, r.watcher())
	if err == nil {
		command = ended
	} else if !r.stopped() {
		return nil, err
	}
	return say("%s", r.report(command, err != nil)), nil
}

func (s *server) stop(ctx context.Context, in commandInput) ([]mcp.Content, error) {
	id, err := s.enter(ctx, in.target)
	if err != nil {
		return nil, err
	}
	return say("command_id %s has been killed, unless it had already ended.", in.CommandID), s.client.Signal(ctx, id, in.CommandID, "SIGKILL")
}
