package envd

import (
	"cmp"
	"fmt"
	"syscall"
	"unicode/utf8"

	"connectrpc.com/connect"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

type processMessage struct {
	Event processEvent `json:"event"`
}

// processEvent has one field set.
type processEvent struct {
	Start     *startEvent `json:"start,omitempty"`
	Data      *dataEvent  `json:"data,omitempty"`
	End       *endEvent   `json:"end,omitempty"`
	Keepalive *none       `json:"keepalive,omitempty"`
}

type startEvent struct {
	PID uint32 `json:"pid"`
}

type dataEvent struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	Pty    []byte `json:"pty,omitempty"`
}

type endEvent struct {
	ExitCode int32  `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

// output is a controlplane.Sink. Some SDKs decode each event alone, so it holds back the
// start of a character until the rest comes.
type output struct {
	send           func(*processMessage) error
	terminal       bool
	stdout, stderr []byte
}

func (o *output) event(event processEvent) error { return o.send(&processMessage{event}) }

func (o *output) Started(command api.Command) error {
	o.terminal = command.Terminal
	return o.event(processEvent{Start: &startEvent{uint32(command.PID)}})
}

func (o *output) Output(chunk agent.Output) error {
	held := &o.stdout
	if chunk.Stderr {
		held = &o.stderr
	}
	*held = append(*held, chunk.Data...)
	return o.release(held, wholeCharacters(*held))
}

// wholeCharacters is the length of data, less an end that more bytes could make a character.
func wholeCharacters(data []byte) int {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}

func (o *output) release(held *[]byte, count int) error {
	if count == 0 {
		return nil
	}
	var event dataEvent
	switch data := (*held)[:count]; {
	case held == &o.stderr:
		event.Stderr = data
	case o.terminal:
		event.Pty = data
	default:
		event.Stdout = data
	}
	*held = (*held)[count:]
	return o.event(processEvent{Data: &event})
}

// Gap ends the stream, since E2B's events cannot say that output is missing.
func (o *output) Gap(lost, _ uint64) error {
	return connect.NewError(connect.CodeDataLoss, fmt.Errorf("%d bytes of the command's output were lost while nobody read them; it may still be running", lost))
}

func (o *output) Keepalive() error { return o.event(processEvent{Keepalive: &none{}}) }

// end takes the outcome of the call that fed it.
func (o *output) end(command api.Command, err error) error {
	if err = cmp.Or(err, o.release(&o.stdout, len(o.stdout)), o.release(&o.stderr, len(o.stderr))); err != nil {
		return err
	}
	if command.ExitCode == nil {
		return api.Problemf(api.CodeSandboxNotRunning, "the command was lost with it")
	}
	return o.event(processEvent{End: describeEnd(command)})
}

// describeEnd words it as Go's os.ProcessState does, since that is what E2B passes on.
func describeEnd(command api.Command) *endEvent {
	end := &endEvent{ExitCode: int32(*command.ExitCode), Exited: true, Status: fmt.Sprint("exit status ", *command.ExitCode)}
	if number, err := agent.ParseSignal(command.Signal); err == nil {
		end = &endEvent{ExitCode: -1, Status: "signal: " + syscall.Signal(number).String()}
	}
	if end.ExitCode != 0 {
		end.Error = end.Status
	}
	if command.Reason == api.ReasonOOM {
		end.Error += ", since the sandbox ran out of memory"
	}
	return end
}
