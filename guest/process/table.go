// Package process runs a guest's commands and remembers how they ended.
package process

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/guest/output"
)

const (
	maxRunning  = 256
	maxFinished = 4096
	maxListed   = 256

	// Output is kept in the guest's memory, so its budgets are shared.
	outputPerCommand  = 2 << 20
	outputAllRunning  = 32 << 20
	outputAllFinished = 16 << 20
)

// Table holds every command of the guest. It must live in PID 1, whose children
// it reaps.
type Table struct {
	reaper  *reaper
	cgroups *cgroups
	running atomic.Int64

	mu       sync.Mutex
	defaults map[string]string
	env      map[string]string
	commands map[string]*Command
	finished []*Command
	// withOutput is the tail of finished whose output is still kept.
	withOutput   []*Command
	outputKept   int
	frozen       bool
	frozenSince  time.Time
	frozenInAll  time.Duration
	thawedAt     int64
	runningSince time.Time
	orphaned     bool
	thawed       sync.Cond
}

// NewTable starts reaping children and prepares the workload's cgroup.
func NewTable() (*Table, error) {
	loadDefaults()
	cgroups, err := newCgroups()
	if err != nil {
		return nil, err
	}
	t := &Table{reaper: startReaper(), cgroups: cgroups, commands: map[string]*Command{}}
	t.thawed.L = &t.mu
	return t, nil
}

// SetEnv sets the variables that every later command inherits.
func (t *Table) SetEnv(env map[string]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.env = env
}

// SetDefaultEnv sets variables that give way to those of SetEnv.
func (t *Table) SetDefaultEnv(env map[string]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.defaults = env
}

// Start starts a command, or returns the one that already has spec.ID. With
// spec.Follow it also returns a reader, opened before any output can be lost.
func (t *Table) Start(spec agent.Start, stdin []byte) (*Command, *output.Reader, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A child would freeze before its exec, and hold the lock that a thaw needs.
	for t.frozen {
		t.thawed.Wait()
	}
	command, known := t.commands[spec.ID]
	if !known {
		if t.running.Load() >= maxRunning {
			return nil, nil, agent.Errorf(agent.CodeTooManyCommands,
				"this sandbox already runs %d commands; wait for one to end, or kill one", maxRunning)
		}
		var err error
		if command, err = t.spawn(spec, stdin); err != nil {
			return nil, nil, err
		}
		t.commands[spec.ID] = command
		t.running.Add(1)
	}
	var reader *output.Reader
	if spec.Follow {
		reader = command.Log.NewReader(0)
	}
	if !known {
		go command.supervise(t.afterRunning(spec.Timeout, command.expire), func() { t.retire(command, spec.Unlisted) })
	}
	return command, reader, nil
}

// Get finds a command.
func (t *Table) Get(id string) (*Command, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if command, ok := t.commands[id]; ok {
		return command, nil
	}
	return nil, agent.Errorf(agent.CodeCommandNotFound,
		"this sandbox has no command %q; it remembers the last %d that ended", id, maxFinished)
}

// List describes the running commands and the latest finished ones, oldest first.
func (t *Table) List() []agent.Status {
	t.mu.Lock()
	listed := maps.Clone(t.commands)
	for _, old := range t.finished[:max(0, len(t.finished)-maxListed)] {
		delete(listed, old.id)
	}
	t.mu.Unlock()
	statuses := make([]agent.Status, 0, len(listed))
	for _, command := range listed {
		statuses = append(statuses, command.Status())
	}
	slices.SortFunc(statuses, func(a, b agent.Status) int { return cmp.Compare(a.StartedAt, b.StartedAt) })
	return statuses
}

func (t *Table) outputLimit() int {
	return min(outputPerCommand, fitted(outputAllRunning)/int(max(1, t.running.Load())))
}

func (t *Table) retire(command *Command, forget bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running.Add(-1)
	if forget {
		delete(t.commands, command.id)
		return
	}
	t.finished = append(t.finished, command)
	if len(t.finished) > maxFinished {
		delete(t.commands, t.finished[0].id)
		t.finished = slices.Delete(t.finished, 0, 1)
	}
	if command.keptBytes = command.Log.Size(); command.keptBytes > 0 {
		t.withOutput = append(t.withOutput, command)
		t.outputKept += command.keptBytes
	}
	for i := 0; t.outputKept > fitted(outputAllFinished) && i < len(t.withOutput); {
		if old := t.withOutput[i]; old.Log.Discard() {
			t.outputKept -= old.keptBytes
			t.withOutput = slices.Delete(t.withOutput, i, i+1)
		} else {
			i++
		}
	}
}
