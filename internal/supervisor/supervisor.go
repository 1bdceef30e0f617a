package supervisor

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/proc"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 3 * time.Second
	maxLogBytes  = 32 << 20
)

// Supervisor runs the services that it was last given.
type Supervisor struct {
	dirs     Dirs
	log      *slog.Logger
	keepers  map[string]keeper
	mayStart func(ctx context.Context, name string) error
}

type keeper struct {
	fingerprint string
	stop        func()
}

// New returns a Supervisor of no services. It holds a start back while mayStart fails.
func New(dirs Dirs, log *slog.Logger, mayStart func(ctx context.Context, name string) error) *Supervisor {
	return &Supervisor{dirs: dirs, log: log, mayStart: mayStart, keepers: map[string]keeper{}}
}

// Apply starts the services that are new and restarts those that have changed.
// When ctx ends they are left running.
func (s *Supervisor) Apply(ctx context.Context, services []Service) {
	for _, service := range services {
		if current, ok := s.keepers[service.Name]; ok {
			if current.fingerprint == service.Fingerprint() {
				continue
			}
			current.stop()
		}
		keeping, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		go func() { defer close(done); s.keep(keeping, service) }()
		s.keepers[service.Name] = keeper{service.Fingerprint(), func() { cancel(); <-done }}
	}
}

// Close returns once nothing more will be started.
func (s *Supervisor) Close() {
	for _, k := range s.keepers {
		k.stop()
	}
}

func (s *Supervisor) keep(ctx context.Context, service Service) {
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		process, err := s.adoptOrStart(ctx, service)
		for err == nil && beacon.Wait(ctx, process.Done(), time.Minute) && process.ID.Alive() {
			s.trimLog(service.Name)
		}
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > maxBackoff {
			backoff = firstBackoff
		}
		s.log.Warn("a service has stopped; restarting it", "service", service.Name, "error", err)
		s.trimLog(service.Name)
		if !beacon.Sleep(ctx, backoff) {
			return
		}
	}
}

func (s *Supervisor) adoptOrStart(ctx context.Context, service Service) (*proc.Process, error) {
	if record, alive := s.dirs.Lookup(service.Name); alive {
		if record.Fingerprint == service.Fingerprint() {
			return proc.Open(record.Process)
		}
		if err := s.dirs.Stop(service.Name); err != nil {
			return nil, err
		}
	}
	if err := s.mayStart(ctx, service.Name); err != nil {
		return nil, err
	}
	return s.dirs.Start(service)
}

// trimLog copies and truncates, since the service holds the file open.
func (s *Supervisor) trimLog(name string) {
	path := s.dirs.LogPath(name)
	if info, err := os.Stat(path); err != nil || info.Size() < maxLogBytes {
		return
	}
	if text, err := os.ReadFile(path); err == nil {
		_ = atomicfile.Write(path+".1", text, atomicfile.Options{Mode: 0o600, Owner: s.dirs.LogOwner, NoSync: true})
	}
	_ = os.Truncate(path, 0)
}
