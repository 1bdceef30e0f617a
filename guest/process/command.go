package process

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/guest/output"
)

// Command is one started process and everything that it starts in turn.
type Command struct {
	// Log is closed once Status is final.
	Log *output.Log

	id        string
	streams   *streams
	input     *input
	exited    <-chan syscall.WaitStatus
	started   time.Time
	keptBytes int // Guarded by the table.
	// process is nil once the first process has ended.
	process atomic.Pointer[agent.Process]

	mu       sync.Mutex
	status   agent.Status
	timedOut bool
	signals  tokens
	// cgroup is nil once it is empty. It outlasts the first process when that
	// leaves children behind, so that they can still be killed.
	cgroup *cgroup
}

// Status describes the command as it is now.
func (c *Command) Status() agent.Status {
	c.mu.Lock()
	status := c.status
	c.mu.Unlock()
	status.OutputEnd = c.Log.End()
	return status
}

// Input appends to the command's standard input.
func (c *Command) Input(request agent.Input, data []byte) error {
	return c.input.write(request.Token, data, request.Close)
}

// Signal sends SIGKILL to the whole tree and any other signal to the command's
// process group, as a terminal would. With nothing left to signal it succeeds.
func (c *Command) Signal(token string, signal syscall.Signal) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cgroup == nil || c.signals.has(token) {
		return nil
	}
	c.signals.add(token)
	if signal == syscall.SIGKILL {
		return c.cgroup.kill()
	}
	if err := syscall.Kill(-c.status.PID, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

// Resize sets the size of the command's terminal.
func (c *Command) Resize(rows, columns uint16) error {
	if !c.streams.terminal {
		return agent.Errorf(agent.CodeInvalid, "the command has no terminal")
	}
	return setTerminalSize(c.streams.stdout, rows, columns)
}

func (c *Command) supervise(stopTimer, ended func()) {
	flush := c.streams.pump(c.Log)
	wait := <-c.exited
	c.process.Store(nil)
	close(c.input.ended)
	stopTimer()
	status := c.finalStatus(wait)
	flush()
	c.input.abandon()

	c.mu.Lock()
	c.status = status
	c.mu.Unlock()
	ended()
	c.Log.Close()

	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 10*time.Second) {
		// Sleeping first lets the reply leave before the tidying starts.
		time.Sleep(pause)
		if c.releaseCgroup() {
			return
		}
	}
}

func (c *Command) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cgroup != nil {
		c.timedOut = true
		_ = c.cgroup.kill()
	}
}

func (c *Command) finalStatus(wait syscall.WaitStatus) agent.Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.status
	status.Duration = time.Since(c.started)
	status.Reason, status.ExitCode = agent.Exited, wait.ExitStatus()
	if wait.Signaled() {
		status.Reason, status.Signal, status.ExitCode = agent.Signaled, int(wait.Signal()), 128+int(wait.Signal())
	}
	// A shell reports a killed child as 137 too, so the signal alone misses some.
	if status.ExitCode == 128+agent.SIGKILL {
		if c.timedOut {
			status.Reason = agent.TimedOut
		} else if !c.cgroup.killed && c.cgroup.sawOOMKill() {
			status.Reason = agent.OOM
		}
	}
	// Whoever asked for the kill expects the tree to be gone with the answer.
	for tries := 0; c.cgroup.killed && c.cgroup.populated() && tries < 400; tries++ {
		time.Sleep(5 * time.Millisecond)
	}
	return status
}

func (c *Command) releaseCgroup() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cgroup.populated() {
		return false
	}
	c.cgroup.release()
	c.cgroup = nil
	return true
}

// tokens remembers the latest calls, so that a retried one is not done twice.
type tokens []string

const maxTokens = 1024

func (t tokens) has(token string) bool { return slices.Contains(t, token) }

func (t *tokens) add(token string) {
	*t = append(*t, token)
	if len(*t) > maxTokens {
		*t = (*t)[1:]
	}
}
