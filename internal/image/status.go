package image

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const statusInterval = 8 * time.Second

// A status prints each step of a build, and repeats it while it lasts.
type status struct {
	w       io.Writer
	name    string
	started time.Time
	done    chan struct{}
	ticking sync.WaitGroup

	mu      sync.Mutex
	current string
}

func startStatus(w io.Writer, name string, interval time.Duration) *status {
	if w == nil {
		w = io.Discard
	}
	s := &status{w: w, name: name, started: time.Now(), done: make(chan struct{}), current: "starting"}
	s.ticking.Go(func() {
		for {
			select {
			case <-s.done:
				return
			case <-time.After(interval):
				s.mu.Lock()
				s.print()
				s.mu.Unlock()
			}
		}
	})
	return s
}

func (s *status) step(doing string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if doing != s.current {
		s.current = doing
		s.print()
	}
}

func (s *status) print() {
	_, _ = fmt.Fprintf(s.w, "%s image: %s (%.0f s)\n", s.name, s.current, time.Since(s.started).Seconds())
}

// stop returns once nothing more will be written.
func (s *status) stop() {
	close(s.done)
	s.ticking.Wait()
}
