package agent

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"
)

// KeepaliveInterval is the longest that a healthy agent stays silent in a call.
const KeepaliveInterval = 15 * time.Second

// Request holds exactly one operation. Every operation is safe to repeat.
type Request struct {
	Hello    *struct{} `json:"hello,omitempty"`
	Identify *Identity `json:"identify,omitempty"`
	Trust    *Trust    `json:"trust,omitempty"`
	Freeze   *Freeze   `json:"freeze,omitempty"`
	Thaw     *Thaw     `json:"thaw,omitempty"`
	Flush    *struct{} `json:"flush,omitempty"`
	Inherit  *Inherit  `json:"inherit,omitempty"`
	Mount    *Mount    `json:"mount,omitempty"`
	File     *File     `json:"file,omitempty"`
	Start    *Start    `json:"start,omitempty"`
	Attach   *Attach   `json:"attach,omitempty"`
	Get      *Target   `json:"get,omitempty"`
	List     *struct{} `json:"list,omitempty"`
	Input    *Input    `json:"input,omitempty"`
	Signal   *Signal   `json:"signal,omitempty"`
	Resize   *Resize   `json:"resize,omitempty"`
	Connect  *Connect  `json:"connect,omitempty"`
	Usage    *struct{} `json:"usage,omitempty"`
	Rehearse *struct{} `json:"rehearse,omitempty"`

	Find      *Selector      `json:"find,omitempty"`
	Processes *ListProcesses `json:"processes,omitempty"`

	// Data is standard input for Start and Input, or part of an upload. It travels outside the JSON.
	Data []byte `json:"-"`
}

// Hello is the agent's answer to a first call.
type Hello struct {
	Version int `json:"version"`
}

// Name is what a guest calls itself.
type Name struct {
	Hostname  string `json:"hostname"`
	MachineID string `json:"machine_id"`
}

// Freeze stops the guest's commands, ahead of its VM.
type Freeze struct {
	UnixNano int64 `json:"unix_nano"`
}

// Thaw sets the clock and reseeds the kernel's generator, and then undoes a Freeze.
type Thaw struct {
	UnixNano int64  `json:"unix_nano"`
	Entropy  []byte `json:"entropy"`
}

// Inherit comes first in a VM that is made from a snapshot. It resets the connections
// that the snapshot holds.
type Inherit struct {
	UnixNano int64 `json:"unix_nano"`
	// Entropy is for any process that has escaped the freeze.
	Entropy []byte `json:"entropy"`
	// Name, if set, replaces the guest's, and Env its variables.
	Name *Name             `json:"name,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
}

// Mount mounts the file system on a spare drive, once that has grown to Bytes.
type Mount struct {
	Drive int    `json:"drive"`
	Bytes int64  `json:"bytes"`
	Path  string `json:"path"`
}

// Identity is what sets a guest apart from the others of its snapshot.
type Identity struct {
	Name
	Entropy  []byte            `json:"entropy"`
	UnixNano int64             `json:"unix_nano"`
	Env      map[string]string `json:"env,omitempty"`
}

// Trust is what a guest needs to work behind the gateway.
type Trust struct {
	// Root is one or more certificates in PEM. They join the roots of earlier calls.
	Root string `json:"root"`
	// Env replaces that of earlier calls. The sandbox's and a command's own win over it.
	Env map[string]string `json:"env,omitempty"`
}

// Start runs Shell or Argv, unless a command with this ID has run already.
type Start struct {
	ID        string            `json:"id"`
	Shell     string            `json:"shell,omitempty"`
	Argv      []string          `json:"argv,omitempty"`
	Cwd       string            `json:"cwd,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	User      string            `json:"user,omitempty"`
	Timeout   time.Duration     `json:"timeout,omitempty"`
	OpenStdin bool              `json:"open_stdin,omitempty"`
	Terminal  bool              `json:"terminal,omitempty"`
	// Rows and Columns, if set, are the terminal's first size.
	Rows    uint16 `json:"rows,omitempty"`
	Columns uint16 `json:"columns,omitempty"`
	// Follow attaches the caller before the first byte of output is written.
	Follow bool `json:"follow,omitempty"`
	// Unlisted commands are forgotten when they end.
	Unlisted bool `json:"unlisted,omitempty"`
	// Tag is a name for a Selector to find it by.
	Tag string `json:"tag,omitempty"`
	// FromHome starts a relative Cwd, and ~, at the user's home and not at the template's folder.
	FromHome bool `json:"from_home,omitempty"`
	// BaseEnv gives way to the sandbox's variables and to Env.
	BaseEnv map[string]string `json:"base_env,omitempty"`
}

// Target names a command.
type Target struct {
	ID string `json:"id"`
}

// Attach streams a command's output from Offset until the command ends.
type Attach struct {
	ID     string `json:"id"`
	Offset uint64 `json:"offset"`
}

// Input appends to a command's standard input. A repeated Token does nothing.
type Input struct {
	ID    string `json:"id"`
	Token string `json:"token"`
	Close bool   `json:"close,omitempty"`
}

// Signal signals a command. A repeated Token does nothing.
type Signal struct {
	ID     string `json:"id"`
	Token  string `json:"token"`
	Number int    `json:"number"`
}

// Resize sets the size of a command's terminal.
type Resize struct {
	ID      string `json:"id"`
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Reason says why a command ended.
type Reason string

// The reasons that an agent gives.
const (
	Exited   Reason = "exited"
	Signaled Reason = "signal"
	TimedOut Reason = "timeout"
	OOM      Reason = "oom"
)

// Status describes a command. Reason is empty while it runs.
type Status struct {
	ID        string        `json:"id"`
	Summary   string        `json:"summary"`
	Terminal  bool          `json:"terminal,omitempty"`
	PID       int           `json:"pid"`
	StartedAt int64         `json:"started_at"`
	Reason    Reason        `json:"reason,omitempty"`
	ExitCode  int           `json:"exit_code,omitempty"`
	Signal    int           `json:"signal,omitempty"`
	Duration  time.Duration `json:"duration,omitempty"`
	// OutputEnd is the offset after the last byte written so far.
	OutputEnd uint64 `json:"output_end,omitempty"`
}

// Output is a run of bytes from one stream. Offset counts both streams together,
// so a reader sees a gap as an Offset beyond the end of the previous Output.
type Output struct {
	Stderr bool
	Offset uint64
	Data   []byte
}

// End is the offset after the last byte.
func (o Output) End() uint64 { return o.Offset + uint64(len(o.Data)) }

// Frame encodes the output.
func (o Output) Frame() Frame {
	kind := KindStdout
	if o.Stderr {
		kind = KindStderr
	}
	return newFrame(kind, binary.BigEndian.AppendUint64(nil, o.Offset), o.Data)
}

func parseOutput(f Frame) (Output, error) {
	payload := f.payload()
	if len(payload) <= 8 {
		return Output{}, fmt.Errorf("%w: an output frame is empty", ErrProtocol)
	}
	return Output{Stderr: f.Kind() == KindStderr, Offset: binary.BigEndian.Uint64(payload), Data: payload[8:]}, nil
}

// JSONFrame encodes one of this package's messages, which always marshal.
func JSONFrame(kind Kind, message any) Frame {
	payload, _ := json.Marshal(message)
	return newFrame(kind, payload)
}

// Frame encodes the request: the JSON's length, the JSON, and then Data.
func (r Request) Frame() Frame {
	header, _ := json.Marshal(r.onWire())
	return newFrame(KindRequest, binary.BigEndian.AppendUint32(nil, uint32(len(header))), header, r.Data)
}

// ParseRequest is the inverse of Request.Frame.
func ParseRequest(f Frame) (Request, error) {
	payload := f.payload()
	if f.Kind() != KindRequest || len(payload) < 4 {
		return Request{}, fmt.Errorf("%w: not a request", ErrProtocol)
	}
	size, rest := int(binary.BigEndian.Uint32(payload)), payload[4:]
	if size > len(rest) {
		return Request{}, fmt.Errorf("%w: a request is cut short", ErrProtocol)
	}
	var wire wireRequest
	if err := json.Unmarshal(rest[:size], &wire); err != nil {
		return Request{}, fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	request := cmp.Or(wire.Extended, &wire.Request)
	request.Data = rest[size:]
	return *request, nil
}
