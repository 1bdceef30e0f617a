package stack

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/host"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
)

const (
	// startTimeout allows for an emulated machine. A service that crashes is
	// reported long before it.
	startTimeout = 10 * time.Minute
	maxCrashes   = 4
	systemPath   = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

type object = map[string]any

// launch is one run of Up.
type launch struct {
	*Stack
	secrets                  *secrets
	yurtDigest, driverDigest string
	egress                   upstream.Settings
	storage                  host.Storage
	logLevel                 slog.Level
	dropInterpreter          bool
	began                    time.Time
	progress                 io.Writer

	mu sync.Mutex
	// wanted is what the supervisor has been told to run.
	wanted []supervisor.Service
}

func newLaunch(s *Stack, progress io.Writer) *launch {
	return &launch{Stack: s, progress: progress, began: time.Now()}
}

func (l *launch) report(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintf(l.progress, "%5.1fs  %s\n", time.Since(l.began).Seconds(), fmt.Sprintf(format, args...))
}

func (s *Stack) wantedPath() string { return s.path("secrets", "services.json") }

// agent describes a HashiCorp agent, and writes the config that it starts from.
// The environment is its own, so that no CONSUL_* or NOMAD_* of the user's applies.
func (l *launch) agent(name, program string, uid int, args []string, config func(dataDir string) object) (supervisor.Service, error) {
	path, err := setup.Find(program)
	if err != nil {
		return supervisor.Service{}, err
	}
	dataDir, err := l.privateDir(uid, "data", name)
	if err != nil {
		return supervisor.Service{}, err
	}
	text, err := json.MarshalIndent(config(dataDir), "", "  ")
	if err == nil {
		err = atomicfile.Update(l.path("conf", name+".json"), text, atomicfile.Options{Mode: 0o600, Owner: uid})
	}
	return supervisor.Service{
		Name: name, UID: uid, GID: uid,
		Argv:   slices.Concat([]string{path}, args, []string{l.shared("conf", name+".json")}),
		Env:    []string{systemPath, "HOME=" + dataDir, "CHECKPOINT_DISABLE=1"},
		Inputs: fmt.Sprintf("%x", sha256.Sum256(text)),
	}, err
}

// run has the supervisor keep a service going, and waits until ready succeeds.
func (l *launch) run(ctx context.Context, service supervisor.Service, ready func(context.Context) error) error {
	// Without this, a race-detecting build of the driver would report to nobody.
	if options := os.Getenv("GORACE"); options != "" {
		service.Env = append(service.Env, "GORACE="+options)
	}
	before, _ := l.dirs().Lookup(service.Name)
	if before.Fingerprint != service.Fingerprint() {
		before.Starts = 0
	}
	if err := l.want(service); err != nil {
		return err
	}
	return l.await(ctx, service.Name, func(ctx context.Context) error {
		record, alive := l.dirs().Lookup(service.Name)
		current := record.Fingerprint == service.Fingerprint()
		if current && record.Starts-before.Starts > maxCrashes {
			return hopeless{fmt.Errorf("it keeps stopping; %s ends with:\n%s", l.dirs().LogPath(service.Name), l.dirs().LogTail(service.Name))}
		}
		if !alive || !current {
			return errors.New("it is not running")
		}
		return ready(ctx)
	})
}

func (l *launch) want(service supervisor.Service) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wanted = append(slices.DeleteFunc(l.wanted, func(s supervisor.Service) bool { return s.Name == service.Name }), service)
	return atomicfile.WriteJSON(l.wantedPath(), l.wanted, atomicfile.Options{Mode: 0o600, NoSync: true})
}

// hopeless ends an await at once.
type hopeless struct{ error }

func (l *launch) await(ctx context.Context, what string, ready func(context.Context) error) error {
	began, lastReport := time.Now(), time.Now()
	for {
		attempt, cancel := context.WithTimeout(ctx, time.Minute)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		// Polling slows as the wait grows, to leave a slow machine its CPU.
		pause := min(25*time.Millisecond+time.Since(began)/20, 2*time.Second)
		if _, stop := errors.AsType[hopeless](err); stop || time.Since(began) > startTimeout || !beacon.Sleep(ctx, pause) {
			return fmt.Errorf("%s did not come up: %w", what, err)
		}
		if time.Since(lastReport) > 15*time.Second {
			lastReport = time.Now()
			l.report("Still waiting for %s: %v", what, err)
		}
	}
}

// startSupervisor replaces one from another build. The services do not notice.
func (l *launch) startSupervisor() error {
	service := supervisor.Service{
		Name: Supervisor, Argv: []string{l.shared("bin", "yurt"), "supervise", "--state-dir", l.Root},
		Env: []string{systemPath}, Inputs: l.yurtDigest,
	}
	record, alive := l.dirs().Lookup(Supervisor)
	if alive && record.Fingerprint == service.Fingerprint() {
		return atomicfile.ReadJSON(l.wantedPath(), &l.wanted)
	}
	if err := l.dirs().Stop(Supervisor); err != nil {
		return err
	}
	// It takes over what is running. The rest it would start at once, out of order.
	_ = atomicfile.ReadJSON(l.wantedPath(), &l.wanted)
	l.wanted = slices.DeleteFunc(l.wanted, func(s supervisor.Service) bool { _, alive := l.dirs().Lookup(s.Name); return !alive })
	if err := atomicfile.WriteJSON(l.wantedPath(), l.wanted, atomicfile.Options{Mode: 0o600, NoSync: true}); err != nil {
		return err
	}
	_, err := l.dirs().Start(service)
	return err
}
