package process

import (
	"syscall"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// StartService starts a process that is limited and frozen as commands are, but is not among them.
// When it exits, all that it started is killed, and the channel is closed.
func (t *Table) StartService(spec agent.Start) (<-chan struct{}, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.frozen {
		t.thawed.Wait()
	}
	command, err := t.spawn(spec, nil)
	if err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go command.supervise(func() {}, func() {
		_ = command.Signal("", syscall.SIGKILL)
		close(ended)
	})
	return ended, nil
}

// Environment is what the command would get if it were started now.
func (t *Table) Environment(spec agent.Start) ([]string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	plan, err := t.resolve(spec)
	return plan.env, err
}
