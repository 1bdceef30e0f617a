// Package spool keeps audit events and counts of traffic on the host's disk until the control
// plane has stored them, so that they outlast both its outage and the gateway's restart.
package spool

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	// A segment is a file of JSON lines. The suffix is the format's version.
	suffix       = ".v1.jsonl"
	segmentBytes = 1 << 20
	syncInterval = time.Second
)

// ErrFull means that the event was not kept.
var ErrFull = errors.New("the audit queue is full")

// Limits bound what waits. Past half of Total, only sandboxes that hold less than
// Reserve may add more, so that a few busy ones cannot shut out the rest.
type Limits struct{ Total, PerSandbox, Reserve int }

// DefaultLimits hold about 200,000 events of one sandbox.
var DefaultLimits = Limits{Total: 2 << 30, PerSandbox: 64 << 20, Reserve: 1 << 20}

// Spool is a directory of segments.
type Spool struct {
	// Traffic is kept beside the events, and collected with them.
	Traffic *Ledger

	dir    string
	limits Limits

	mu sync.Mutex
	// segments is oldest first. While open is set, it is the last one's file.
	segments []*segment
	open     *os.File
	dirty    bool
	held     map[string]int
	total    int
	// newest is the number in the latest segment's name.
	newest int64
}

// Open picks up whatever an earlier process left in dir.
func Open(dir string, limits Limits) (*Spool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	s := &Spool{dir: dir, limits: limits, held: map[string]int{}}
	if s.Traffic, err = openLedger(filepath.Join(dir, "traffic")); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		digits, ok := strings.CutSuffix(entry.Name(), suffix)
		if !ok {
			continue
		}
		if number, err := strconv.ParseInt(digits, 10, 64); err == nil {
			s.newest = max(s.newest, number)
		}
		s.segments = append(s.segments, &segment{name: entry.Name(), held: map[string]int{}})
		if err := s.read(entry.Name(), func(event api.AuditEvent, size int) { s.count(event.Sandbox, size) }); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Spool) count(sandbox string, size int) {
	last := s.segments[len(s.segments)-1]
	last.held[sandbox], last.bytes = last.held[sandbox]+size, last.bytes+size
	s.held[sandbox], s.total = s.held[sandbox]+size, s.total+size
	auditBacklog.Set(float64(s.total))
}

// HasRoom reports whether Append would take an event of the sandbox's now.
func (s *Spool) HasRoom(sandbox string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasRoom(sandbox)
}

func (s *Spool) hasRoom(sandbox string) bool {
	held := s.held[sandbox]
	return s.total < s.limits.Total && held < s.limits.PerSandbox && (s.total < s.limits.Total/2 || held < s.limits.Reserve)
}

// Append stamps the event and writes it. It then survives the death of this process.
func (s *Spool) Append(event api.AuditEvent) (err error) {
	defer func() {
		if err != nil {
			auditDropped.Inc()
		}
	}()
	event.At = time.Now().UTC()
	event.ID = newID(event.At)
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A count stands for events that found no room, and there are few of those.
	if !s.hasRoom(event.Sandbox) && (event.Count == 0 || s.total >= s.limits.Total) {
		return ErrFull
	}
	if s.open == nil {
		if err := s.begin(); err != nil {
			return err
		}
	}
	n, err := s.open.Write(append(line, '\n'))
	last := s.segments[len(s.segments)-1]
	// On a full disk the empty file is kept for the next try, or each would leave one.
	if n == 0 && last.bytes == 0 {
		return err
	}
	s.count(event.Sandbox, n)
	if s.dirty = true; err != nil || last.bytes >= segmentBytes {
		go flush(s.open)
		s.open = nil
	}
	return err
}

// Waiting reports whether Next would return a batch.
func (s *Spool) Waiting() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.segments) > 0
}

// newID starts with the second, so that the log's index of ids grows at its end and not
// all over. The 65 random bits keep one host from guessing, and so displacing, another's.
func newID(at time.Time) string {
	return "e" + strconv.FormatInt(at.Unix(), 32) + strings.ToLower(rand.Text()[:13])
}

// Next discards the batch named stored, and returns the oldest that is left.
func (s *Spool) Next(stored string) (batch hostapi.AuditBatch, err error) {
	if batch.Name, err = s.advance(stored); err != nil || batch.Name == "" {
		return batch, err
	}
	err = s.read(batch.Name, func(event api.AuditEvent, _ int) { batch.Events = append(batch.Events, event) })
	return batch, err
}

func (s *Spool) advance(stored string) (oldest string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.segments) > 0 && s.segments[0].name == stored {
		if err := os.Remove(filepath.Join(s.dir, stored)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		for sandbox, size := range s.segments[0].held {
			if s.held[sandbox] -= size; s.held[sandbox] == 0 {
				delete(s.held, sandbox)
			}
		}
		s.total, s.segments = s.total-s.segments[0].bytes, s.segments[1:]
		auditBacklog.Set(float64(s.total))
	}
	if len(s.segments) == 0 {
		return "", nil
	}
	if len(s.segments) == 1 && s.open != nil {
		go flush(s.open)
		s.open = nil
	}
	return s.segments[0].name, nil
}

// Run bounds what a power cut can lose to the last second's events, and what that
// or a kill can lose to the last second's traffic.
func (s *Spool) Run(ctx context.Context) {
	var saving sync.WaitGroup
	defer saving.Wait()
	saving.Go(func() { s.Traffic.run(ctx) })
	for beacon.Sleep(ctx, syncInterval) {
		s.mu.Lock()
		file, dirty := s.open, s.dirty
		s.dirty = false
		s.mu.Unlock()
		if file != nil && dirty {
			_ = file.Sync()
		}
	}
}
