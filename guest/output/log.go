// Package output buffers a command's output for readers that come and go.
package output

import (
	"errors"
	"io"
	"maps"
	"sort"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	// MaxChunk bounds one Write, and so one frame.
	MaxChunk = 64 << 10
	// chunkOverhead is charged for each chunk, so that tiny writes that alternate
	// between the streams cannot use many times the limit.
	chunkOverhead = 64
)

// ErrIdle is returned by Next when its wait ends with nothing to read.
var ErrIdle = errors.New("no output yet")

// Log holds the latest output of one command. It never discards what an open
// Reader has yet to read: the writer waits instead, as it would on a pipe.
type Log struct {
	limit func() int

	mu      sync.Mutex
	chunks  []agent.Output
	size    int
	end     uint64
	closed  bool
	readers map[*Reader]struct{}
	changed chan struct{}
}

// NewLog returns a Log that keeps about limit() bytes.
func NewLog(limit func() int) *Log {
	return &Log{limit: limit, readers: map[*Reader]struct{}{}}
}

// Write appends a copy of data, which must not be longer than MaxChunk.
func (l *Log) Write(stderr bool, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.trim(l.limit() - len(data) - chunkOverhead) {
		l.wait(nil)
	}
	if last := len(l.chunks) - 1; last >= 0 && l.chunks[last].Stderr == stderr && len(l.chunks[last].Data)+len(data) <= MaxChunk {
		l.chunks[last].Data = append(l.chunks[last].Data, data...)
	} else {
		l.chunks = append(l.chunks, agent.Output{Stderr: stderr, Offset: l.end, Data: append([]byte(nil), data...)})
		l.size += chunkOverhead
	}
	l.size += len(data)
	l.end += uint64(len(data))
	l.notify()
}

// Close marks the end of the output.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.notify()
}

// Discard drops what no open Reader needs, and reports whether that was all.
func (l *Log) Discard() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.trim(0)
}

// Size is the memory that the log holds.
func (l *Log) Size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size
}

// End is the offset after the last byte written.
func (l *Log) End() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end
}

// trim drops the oldest chunks down to size, and fails if a reader needs one.
func (l *Log) trim(size int) bool {
	for l.size > size && len(l.chunks) > 0 {
		oldest := l.chunks[0]
		for reader := range l.readers {
			if reader.offset < oldest.End() {
				return false
			}
		}
		l.size -= len(oldest.Data) + chunkOverhead
		l.chunks[0] = agent.Output{}
		l.chunks = l.chunks[1:]
	}
	return true
}

// wait unlocks until the log changes, and reports false if timeout came first.
func (l *Log) wait(timeout <-chan time.Time) bool {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	changed := l.changed
	l.mu.Unlock()
	defer l.mu.Lock()
	select {
	case <-changed:
		return true
	case <-timeout:
		return false
	}
}

func (l *Log) notify() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Reader is one position in a Log. It holds the writer back until it is closed.
type Reader struct {
	log    *Log
	offset uint64
	// absent is set while it only keeps the place of a reader that will be back.
	absent bool
}

// NewReader starts at offset, or at the oldest byte kept if that is later.
func (l *Log) NewReader(offset uint64) *Reader {
	l.mu.Lock()
	defer l.mu.Unlock()
	reader := &Reader{log: l, offset: offset}
	maps.DeleteFunc(l.readers, func(other *Reader, _ struct{}) bool { return other.absent })
	l.readers[reader] = struct{}{}
	l.notify()
	return reader
}

// Next returns the next output, io.EOF after the last, or ErrIdle when timeout
// fires first. The caller must not change the bytes.
func (r *Reader) Next(timeout <-chan time.Time) (agent.Output, error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		i := sort.Search(len(l.chunks), func(i int) bool { return l.chunks[i].End() > r.offset })
		if i < len(l.chunks) {
			next := l.chunks[i]
			if r.offset > next.Offset {
				next.Data, next.Offset = next.Data[r.offset-next.Offset:], r.offset
			}
			r.offset = next.End()
			l.notify()
			return next, nil
		}
		if l.closed {
			return agent.Output{}, io.EOF
		}
		if !l.wait(timeout) {
			return agent.Output{}, ErrIdle
		}
	}
}

// Close lets the writer go on without this reader.
func (r *Reader) Close() {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	delete(r.log.readers, r)
	r.log.notify()
}

// CloseAfter keeps all that the log holds for grace, or until there is a new reader.
// What was read last may never have arrived, so that is kept too.
func (r *Reader) CloseAfter(grace time.Duration) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	r.offset, r.absent = 0, true
	time.AfterFunc(grace, r.Close)
}
