package machine

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	consoleFile = "console"
	tailBytes   = 4096
	quotedBytes = 400
)

// console keeps the last of a VM's serial and log output. It comes through a named
// pipe, so a guest that floods it fills no disk, and a new driver can reopen it.
type console struct {
	pipe *os.File
	done chan struct{}

	mu   sync.Mutex
	tail []byte
}

// createConsole returns the VM's end. It is open for reading too, so that the
// pipe never breaks while the driver is away, and it never blocks the VM.
func createConsole(dir string) (*os.File, error) {
	path := filepath.Join(dir, consoleFile)
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, &os.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	fd, err := syscall.Open(path, syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

func openConsole(dir string) (*console, error) {
	pipe, err := os.OpenFile(filepath.Join(dir, consoleFile), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	c := &console{pipe: pipe, done: make(chan struct{})}
	go c.read()
	return c, nil
}

func (c *console) read() {
	defer close(c.done)
	buffer := make([]byte, tailBytes)
	for {
		n, err := c.pipe.Read(buffer)
		c.mu.Lock()
		c.tail = append(c.tail, buffer[:n]...)
		c.tail = c.tail[max(0, len(c.tail)-tailBytes):]
		c.mu.Unlock()
		if err != nil {
			return
		}
		// This bounds what a flood costs the driver.
		time.Sleep(10 * time.Millisecond)
	}
}

// drain waits for the last words of a VM that has ended.
func (c *console) drain() {
	select {
	case <-c.done:
	case <-time.After(time.Second):
	}
}

// quote returns the end of the output as a clause to append, or "".
func (c *console) quote() string {
	c.mu.Lock()
	text := string(c.tail)
	c.mu.Unlock()
	// A panic's cause comes before its long trace, and the agent's before that.
	start := max(0, len(text)-quotedBytes)
	for _, marker := range []string{"Kernel panic", "yurt-guest:"} {
		if i := strings.Index(text, marker); i >= 0 {
			start = i
		}
	}
	text = strings.Join(strings.Fields(agent.Printable(text[start:], quotedBytes)), " ")
	if text == "" {
		return ""
	}
	return "; its console said: " + text
}

func (c *console) close() { _ = c.pipe.Close() }
