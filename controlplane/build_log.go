package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	maxLoggedBytes = 16 << 20
	maxLogPart     = 256 << 10
	tailBytes      = 600
)

// buildLog is a Sink for an attempt's commands. It gathers what they print, so that the
// database gets a few writes a second.
type buildLog struct {
	store *store.Store
	row   store.Build

	// flushing keeps the parts in order.
	flushing sync.Mutex
	mu       sync.Mutex
	pending  []byte
	output   int
	midLine  bool
	// tail is the end of the latest output, which is kept even once the log is full.
	tail []byte
}

// keep writes the log out, which also shows that the attempt is alive, until ctx ends. It
// returns store.ErrConflict if the build is no longer this attempt's.
func (l *buildLog) keep(ctx context.Context) error {
	for beat := time.Now(); beacon.Sleep(ctx, buildPollInterval); {
		l.mu.Lock()
		due := len(l.pending) > 0 || time.Since(beat) > time.Second
		l.mu.Unlock()
		if !due {
			continue
		}
		if beat = time.Now(); errors.Is(l.flush(context.WithoutCancel(ctx)), store.ErrConflict) {
			return store.ErrConflict
		}
	}
	return nil
}

func (l *buildLog) flush(ctx context.Context) error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	for more := true; more; {
		l.mu.Lock()
		part := l.pending[:min(len(l.pending), maxLogPart)]
		l.mu.Unlock()
		if err := l.store.AppendBuildLog(ctx, l.row, part); err != nil {
			return err
		}
		l.mu.Lock()
		l.pending, more = l.pending[len(part):], len(part) == maxLogPart
		l.mu.Unlock()
	}
	return nil
}

// note adds a line of the build's own.
func (l *buildLog) note(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.midLine {
		l.pending = append(l.pending, '\n')
	}
	l.pending, l.midLine = append(append(l.pending, agent.Printable(fmt.Sprintf(format, args...), 2000)...), '\n'), false
}

// lastWords returns the end of the output since the last call, for an error.
func (l *buildLog) lastWords() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	words := bytes.Join(bytes.Fields(l.tail), []byte(" "))
	if l.tail = nil; len(words) == 0 {
		return ""
	}
	return "; its output ended with: " + agent.Printable(string(words), tailBytes)
}

func (l *buildLog) Output(output agent.Output) error {
	l.mu.Lock()
	before := l.output
	l.tail = append(l.tail, output.Data...)
	l.tail, l.output = l.tail[max(0, len(l.tail)-tailBytes):], l.output+len(output.Data)
	full := l.output > maxLoggedBytes
	if !full && len(output.Data) > 0 {
		l.pending, l.midLine = append(l.pending, output.Data...), !bytes.HasSuffix(output.Data, []byte("\n"))
	}
	l.mu.Unlock()
	if full && before <= maxLoggedBytes {
		l.note("The build's commands have printed %d MiB, so the rest of their output is left out", maxLoggedBytes>>20)
	}
	return nil
}

func (l *buildLog) Gap(lost, _ uint64) error {
	return l.Output(agent.Output{Data: fmt.Appendf(nil, "\n[%d bytes of output were lost]\n", lost)})
}

func (*buildLog) Started(api.Command) error { return nil }

func (*buildLog) Keepalive() error { return nil }
