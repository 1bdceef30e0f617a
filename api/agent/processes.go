package agent

import "context"

const (
	// MaxProcessBytes bounds a Process's Size. What is beyond it is left out.
	MaxProcessBytes = 64 << 10
	// TextOverhead is charged for each string, so that empty ones are not free.
	TextOverhead = 16
)

// Selector picks a running command by its first process, or with Tag the oldest that has that.
type Selector struct {
	PID int    `json:"pid,omitempty"`
	Tag string `json:"tag,omitempty"`
}

// Process is a running command, as it was asked for.
type Process struct {
	PID  int               `json:"pid"`
	Tag  string            `json:"tag,omitempty"`
	Argv []string          `json:"argv"`
	Env  map[string]string `json:"env,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

// Size is about the memory that it holds.
func (p Process) Size() int {
	size := len(p.Tag) + len(p.Cwd) + TextOverhead
	for _, argument := range p.Argv {
		size += len(argument) + TextOverhead
	}
	for name, value := range p.Env {
		size += len(name) + len(value) + TextOverhead
	}
	return size
}

// ListProcesses asks for the running commands whose pids are above After.
type ListProcesses struct {
	After int `json:"after,omitempty"`
}

// ProcessPage is in the order of pids.
type ProcessPage struct {
	Processes Processes `json:"processes,omitempty"`
	More      bool      `json:"more,omitempty"`
}

// Processes are counted as they are decoded, as Entries are.
type Processes []Process

// UnmarshalJSON implements json.Unmarshaler.
func (p *Processes) UnmarshalJSON(data []byte) error {
	return decodeAtMost(data, (*[]Process)(p), MaxEntries)
}

// Find describes a running command.
func (c Client) Find(ctx context.Context, selector Selector) (Status, error) {
	return c.status(ctx, Request{Find: &selector}, Stream{})
}

// Processes returns a page of the running commands.
func (c Client) Processes(ctx context.Context, after int) (page ProcessPage, err error) {
	err = c.call(ctx, Request{Processes: &ListProcesses{after}}, Stream{}, &page)
	return page, err
}
