package stack

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/host"
	"github.com/yurt-sandbox/yurt/internal/hostfiles"
	"github.com/yurt-sandbox/yurt/internal/volume"
	"github.com/yurt-sandbox/yurt/interpreter"
)

const (
	driverBinary = "nomad-driver-yurt"
	maxVolumeMB  = 512 << 10
)

// Options are the settings of one `up`.
type Options struct {
	Dir string
	// BinDir holds yurt, nomad-driver-yurt and yurt-guest.
	BinDir string
	// Owner is the user who may use the stack without root. 0 keeps the last.
	Owner int
	// Hypervisor is "auto", "firecracker" or "qemu". Empty keeps the last.
	Hypervisor string
	// Retention maps flags of the control plane to durations. Those left out keep the last.
	Retention map[string]string
	// PreviewURL is where exposed ports are. Nil keeps the last, and empty is the default.
	PreviewURL *string
	// Interpreter says whether to keep the code interpreter's pool. Nil keeps the last, which at first is yes.
	Interpreter *bool
	// Egress changes the egress settings of the last run. It may be nil.
	Egress func(*upstream.Settings) error
	// Storage does the same for where snapshots are kept.
	Storage  func(*host.Storage)
	Direct   DirectOptions
	Progress io.Writer
}

// Up starts whatever is not running, restarts whatever has changed, and returns
// when the default pool is warm.
func Up(ctx context.Context, options Options) (*Stack, error) {
	if err := requireRoot(); err != nil {
		return nil, err
	}
	// The services' users must be able to enter what is made here.
	syscall.Umask(0o022)
	if err := os.MkdirAll(options.Dir, 0o755); err != nil {
		return nil, err
	}
	if err := requireOwnOrEmpty(options.Dir); err != nil {
		return nil, err
	}
	level, err := logLevel()
	if err != nil {
		return nil, err
	}
	lock, err := lockDir(ctx, options.Dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	s, err := Open(options.Dir)
	if errors.Is(err, ErrNoStack) {
		s, err = create(options.Dir)
	}
	if err != nil {
		return nil, err
	}
	s.Owner, s.Hypervisor = cmp.Or(options.Owner, s.Owner), cmp.Or(options.Hypervisor, s.Hypervisor)
	if s.Retention == nil {
		s.Retention = map[string]string{}
	}
	maps.Copy(s.Retention, options.Retention)
	s.PreviewURL = *cmp.Or(options.PreviewURL, &s.PreviewURL)
	if options.Interpreter != nil {
		s.NoInterpreter = !*options.Interpreter
	}
	if err := s.applyDirect(options.Direct); err != nil {
		return nil, err
	}

	l := newLaunch(s, options.Progress)
	l.dropInterpreter, l.logLevel = s.NoInterpreter && options.Interpreter != nil, level
	if err := l.prepare(ctx, options.BinDir); err != nil {
		return nil, err
	}
	if err := l.loadStorage(ctx, options.Storage); err != nil {
		return nil, err
	}
	if err := l.loadEgress(options.Egress); err != nil {
		return nil, err
	}
	return s, l.start(ctx)
}

func (l *launch) prepare(ctx context.Context, binDir string) (err error) {
	if err := cmp.Or(l.layOut(), l.busyPort()); err != nil {
		return err
	}
	if l.secrets, err = l.openSecrets(); err != nil {
		return err
	}
	if err := l.secrets.generate(); err != nil {
		return err
	}
	// Copies, so that the services' users can run them and a rebuild cannot change them.
	if l.yurtDigest, err = hostfiles.InstallProgram(filepath.Join(binDir, "yurt"), l.path("bin")); err != nil {
		return err
	}
	if l.driverDigest, err = hostfiles.InstallProgram(filepath.Join(binDir, driverBinary), l.path("plugins")); err != nil {
		return err
	}
	if err := volume.Ensure(ctx, string(l.VMs()), maxVolumeMB); err != nil {
		return err
	}
	if err := hostfiles.Install(ctx, l.VMs().Boot(), l.VMs().Templates(), filepath.Join(binDir, "yurt-guest"), l.progress); err != nil {
		return err
	}
	l.report("The guest kernel and the base template are in place")
	return nil
}

func (l *launch) start(ctx context.Context) error {
	steps := []func(context.Context) error{l.startPostgres, l.startVault, l.startConsul, l.startNomad}
	if l.Direct {
		steps = append(steps[:2], l.startDirectDriver)
		_, missing := l.VMs().Templates().Get(interpreter.Template)
		if err := l.writePools(missing == nil); err != nil {
			return err
		}
	}
	// Its disk is copied while the rest starts.
	var copying errgroup.Group
	copying.Go(func() error { return l.installInterpreter(ctx) })
	defer func() { _ = copying.Wait() }()

	if err := l.startSupervisor(); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, step := range steps {
		group.Go(func() error { return step(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := l.startYurt(ctx); err != nil {
		return err
	}
	access, err := l.publishAccess()
	if err != nil {
		return err
	}
	if l.Direct {
		if err := l.awaitPools(ctx, access); err != nil {
			return err
		}
	}
	if err := l.warmDefaultPool(ctx, access); err != nil {
		return err
	}
	if err := copying.Wait(); err != nil {
		return err
	}
	// Last, or making its base snapshot would slow the base pool's.
	if l.Direct {
		return l.settlePools(ctx, access)
	}
	return l.settleInterpreterPool(ctx, access)
}
