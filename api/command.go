package api

import (
	"strings"
	"time"
	"unicode/utf8"
)

// RunCommand starts a command. Set Cmd or Argv.
type RunCommand struct {
	Cmd            string            `json:"cmd,omitempty" doc:"A shell line, run by bash -c, or sh -c in an image without bash."`
	Argv           []string          `json:"argv,omitempty" doc:"A program and its arguments, run without a shell."`
	Cwd            string            `json:"cwd,omitempty" maxLength:"4096" doc:"Defaults to the template's WORKDIR, or else the user's home."`
	Env            map[string]string `json:"env,omitempty"`
	User           string            `json:"user,omitempty" maxLength:"256" doc:"USER or USER:GROUP in the sandbox, by name or number. Defaults to the template's USER, or else root."`
	Stdin          string            `json:"stdin,omitempty"`
	StdinBase64    []byte            `json:"stdin_base64,omitempty" doc:"Standard input that is not text."`
	OpenStdin      bool              `json:"open_stdin,omitempty" doc:"Keep standard input open for later writes."`
	Terminal       *TerminalSize     `json:"terminal,omitempty" doc:"Give it a terminal of this size. Its input stays open, all its output is stdout, and with no cmd or argv it is the user's login shell."`
	TimeoutSeconds float64           `json:"timeout_seconds,omitempty" minimum:"0" maximum:"31536000" doc:"Kill the process tree after this long. 0 is no limit."`
	Background     bool              `json:"background,omitempty" doc:"Answer once the command has started."`
}

// LoginShell is a Cmd that runs the user's own shell, as a login would.
const LoginShell = `export SHELL=/bin/sh; while IFS=: read -r name _ _ _ _ _ shell; do [ "$name" = "$USER" ] && [ -x "$shell" ] && SHELL=$shell; done </etc/passwd; exec "$SHELL" -l`

// TerminalSize is in characters.
type TerminalSize struct {
	Rows    uint16 `json:"rows" minimum:"1" maximum:"65535"`
	Columns uint16 `json:"columns" minimum:"1" maximum:"65535"`
}

// SocketMessage is a text message from a command's WebSocket.
type SocketMessage struct {
	// Type is EventStart or EventExit, with Command; EventGap; or EventError.
	Type      string   `json:"type"`
	Command   *Command `json:"command,omitempty"`
	LostBytes uint64   `json:"lost_bytes,omitempty"`
	Problem   *Problem `json:"problem,omitempty"`
}

// Reason says why a command ended.
type Reason string

// The reasons. Only ReasonSandboxLost is the platform's fault.
const (
	ReasonExited      Reason = "exited"
	ReasonSignal      Reason = "signal"
	ReasonTimeout     Reason = "timeout"
	ReasonOOM         Reason = "oom"
	ReasonSandboxLost Reason = "sandbox_lost"
)

// Command describes a command that is running or has ended.
type Command struct {
	ID         string    `json:"id"`
	Running    bool      `json:"running"`
	Summary    string    `json:"summary,omitempty" doc:"The start of the command line."`
	Terminal   bool      `json:"terminal,omitempty"`
	PID        int       `json:"pid,omitempty"`
	StartedAt  time.Time `json:"started_at,omitzero" required:"false"`
	ExitCode   *int      `json:"exit_code" doc:"128 plus the number after a signal. Null while running, and when the sandbox was lost."`
	Reason     Reason    `json:"reason,omitempty" enum:"exited,signal,timeout,oom,sandbox_lost"`
	Signal     string    `json:"signal,omitempty"`
	DurationMS int64     `json:"duration_ms"`
}

// CommandResult is a command with its output.
type CommandResult struct {
	Command
	Stdout       string `json:"stdout" doc:"Bytes that are not UTF-8 appear as U+FFFD."`
	Stderr       string `json:"stderr"`
	StdoutBase64 []byte `json:"stdout_base64,omitempty" doc:"The exact bytes, present only when they are not UTF-8."`
	StderrBase64 []byte `json:"stderr_base64,omitempty"`
	Truncated    bool   `json:"truncated" doc:"Some output is missing. Stream the command to get all of it."`
}

// SetOutput fills in the text, and the bytes where the text is not all of them.
func (r *CommandResult) SetOutput(stdout, stderr []byte) {
	r.Stdout, r.StdoutBase64 = strings.ToValidUTF8(string(stdout), "\uFFFD"), NewOutput(stdout).Base64
	r.Stderr, r.StderrBase64 = strings.ToValidUTF8(string(stderr), "\uFFFD"), NewOutput(stderr).Base64
}

// The names of a command's server-sent events.
const (
	EventStart  = "start"  // A Command. Only the call that starts it sends this.
	EventStdout = "stdout" // An Output.
	EventStderr = "stderr" // An Output.
	EventGap    = "gap"    // A Gap.
	EventExit   = "exit"   // A Command, and the last event.
	EventError  = "error"  // A Problem: the stream broke, and the command may still run.
)

// Output is a run of output bytes. Exactly one field is set.
type Output struct {
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty" doc:"Used when the bytes are not whole UTF-8 characters."`
}

// NewOutput picks the form that keeps data exact.
func NewOutput(data []byte) Output {
	if utf8.Valid(data) {
		return Output{Text: string(data)}
	}
	return Output{Base64: data}
}

// Bytes returns the output in either form.
func (o Output) Bytes() []byte {
	if o.Base64 != nil {
		return o.Base64
	}
	return []byte(o.Text)
}

// Gap reports output that left the buffer before this reader got to it.
type Gap struct {
	LostBytes uint64 `json:"lost_bytes"`
}

// SignalCommand names a signal to send.
type SignalCommand struct {
	Signal string `json:"signal" maxLength:"16" example:"SIGTERM" doc:"SIGKILL reaches the whole process tree; others, the process group."`
}
