package process

import (
	"os"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	// inputPatience stays under the keepalive interval, so the host waits for it.
	inputPatience = 10 * time.Second
	// exitPatience is for a process whose input has broken, which is most often about to be reaped.
	exitPatience = 3 * time.Second
	endOfFile    = "\x04"
)

// input feeds a command's standard input. A write is taken whole or refused
// whole, so that the caller can always retry it.
type input struct {
	file     *os.File
	terminal bool
	// turn is held from when a write is accepted until the process has read it.
	turn chan struct{}
	// ended closes once the command's first process has.
	ended chan struct{}

	mu     sync.Mutex
	closed bool
	seen   tokens
}

func startInput(s *streams, initial []byte, keepOpen bool) *input {
	in := &input{file: s.stdin, terminal: s.terminal, turn: make(chan struct{}, 1), ended: make(chan struct{}), closed: !keepOpen}
	if len(initial) > 0 {
		in.turn <- struct{}{}
		go in.deliver(initial, !keepOpen)
	}
	return in
}

func (in *input) write(token string, data []byte, last bool) error {
	if settled, err := in.settled(token, data); settled {
		return err
	}
	select {
	case in.turn <- struct{}{}:
	case <-time.After(inputPatience):
		return agent.Errorf(agent.CodeStdinFull, "the command has not read its earlier input; nothing was written, so send this again")
	}
	if settled, err := in.settled(token, data); settled {
		<-in.turn
		return err
	}
	in.mu.Lock()
	in.seen.add(token)
	in.closed = in.closed || last
	in.mu.Unlock()
	go in.deliver(data, last)
	return nil
}

// settled answers a write that has nothing to deliver or nowhere to go.
func (in *input) settled(token string, data []byte) (bool, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.seen.has(token) || in.closed && len(data) == 0 {
		return true, nil
	}
	if in.closed {
		return true, agent.Errorf(agent.CodeStdinClosed, "the command's stdin is closed: it has ended, or was not started with open_stdin")
	}
	return false, nil
}

func (in *input) deliver(data []byte, last bool) {
	defer func() { <-in.turn }()
	_, err := in.file.Write(data)
	switch {
	case err == nil && last && in.terminal:
		_, _ = in.file.WriteString(endOfFile)
	case err != nil && !last:
		// So that whoever is refused next can tell whether the command has ended.
		select {
		case <-in.ended:
		case <-time.After(exitPatience):
		}
		in.abandon()
	case last:
		in.abandon()
	}
}

// abandon refuses further input and ends a write that nobody will read.
func (in *input) abandon() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	// A terminal's file also carries the output, whose pump closes it.
	if in.file != nil && !in.terminal {
		_ = in.file.Close()
	}
}
