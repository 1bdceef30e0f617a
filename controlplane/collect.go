package controlplane

import (
	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

// maxCollectedBytes is how much of each stream a single answer carries.
const maxCollectedBytes = 4 << 20

// Collector is a Sink that keeps the start of each stream, for one answer.
type Collector struct {
	stdout, stderr []byte
	truncated      bool
}

// Started implements Sink.
func (*Collector) Started(api.Command) error { return nil }

// Keepalive implements Sink.
func (*Collector) Keepalive() error { return nil }

// Gap implements Sink.
func (c *Collector) Gap(_, _ uint64) error {
	c.truncated = true
	return nil
}

// Output implements Sink.
func (c *Collector) Output(output agent.Output) error {
	kept := &c.stdout
	if output.Stderr {
		kept = &c.stderr
	}
	room := min(len(output.Data), maxCollectedBytes-len(*kept))
	*kept = append(*kept, output.Data[:room]...)
	c.truncated = c.truncated || room < len(output.Data)
	return nil
}

// Result puts the output with its command.
func (c *Collector) Result(command api.Command) api.CommandResult {
	result := api.CommandResult{Command: command, Truncated: c.truncated}
	result.SetOutput(c.stdout, c.stderr)
	return result
}
