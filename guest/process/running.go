package process

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// record keeps as much of a request as agent.MaxProcessBytes allows: the start of its
// command line, and then the variables that fit.
func record(pid int, argv []string, spec agent.Start) *agent.Process {
	kept := &agent.Process{PID: pid, Tag: spec.Tag, Argv: argv, Env: spec.Env, Cwd: spec.Cwd}
	if kept.Size() <= agent.MaxProcessBytes {
		return kept
	}
	kept.Argv, kept.Env = nil, map[string]string{}
	room := agent.MaxProcessBytes - kept.Size()
	for _, argument := range argv {
		if room -= agent.TextOverhead; room < 0 {
			break
		}
		// Cloned, or a part would keep the whole alive.
		argument = strings.Clone(strings.ToValidUTF8(argument[:min(len(argument), room)], ""))
		kept.Argv, room = append(kept.Argv, argument), room-len(argument)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Env)) {
		if size := len(name) + len(spec.Env[name]) + agent.TextOverhead; size <= room {
			kept.Env[name], room = spec.Env[name], room-size
		}
	}
	return kept
}

// Find picks among the commands whose first process still runs.
func (t *Table) Find(selector agent.Selector) (found *Command, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, command := range t.commands {
		process := command.process.Load()
		if process == nil || selector.Tag == "" && process.PID != selector.PID || selector.Tag != "" && process.Tag != selector.Tag {
			continue
		}
		if found == nil || command.started.Before(found.started) {
			found = command
		}
	}
	switch {
	case found != nil:
		return found, nil
	case selector.Tag != "":
		return nil, agent.Errorf(agent.CodeCommandNotFound, "no running command has the tag %q", selector.Tag)
	default:
		return nil, agent.Errorf(agent.CodeCommandNotFound, "no running command has the pid %d", selector.PID)
	}
}

// Processes returns a page that fits in a frame, even if JSON escapes its every byte.
func (t *Table) Processes(after int) (page agent.ProcessPage) {
	t.mu.Lock()
	for _, command := range t.commands {
		if process := command.process.Load(); process != nil && process.PID > after {
			page.Processes = append(page.Processes, *process)
		}
	}
	t.mu.Unlock()
	slices.SortFunc(page.Processes, func(a, b agent.Process) int { return cmp.Compare(a.PID, b.PID) })
	size := 0
	for i, process := range page.Processes {
		if size += process.Size(); size > 2*agent.MaxProcessBytes {
			return agent.ProcessPage{Processes: page.Processes[:i], More: true}
		}
	}
	return page
}
