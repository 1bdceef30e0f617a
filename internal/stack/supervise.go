package stack

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
)

// Supervise keeps the stack's services running, Vault unsealed and the certificates
// fresh. SIGINT leaves them running. SIGTERM is how a machine's shutdown begins, so
// that saves the sandboxes and stops everything.
func (s *Stack) Supervise(ctx context.Context, log *slog.Logger) error {
	// systemd follows SIGTERM with SIGHUP at once. Ignoring it would be inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	shutdown, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	ctx, stop = signal.NotifyContext(shutdown, syscall.SIGINT)
	defer stop()
	if s.supervise(ctx, log); shutdown.Err() == nil {
		return nil
	}
	return s.stopServices("its host was shut down", true, os.Stderr)
}

func (s *Stack) supervise(ctx context.Context, log *slog.Logger) {
	var chores sync.WaitGroup
	defer chores.Wait()
	every := func(interval time.Duration, name string, chore func(context.Context) error) {
		chores.Go(func() {
			for failing := false; beacon.Sleep(ctx, interval); {
				err := chore(ctx)
				if err != nil && !failing && ctx.Err() == nil {
					log.Warn("cannot "+name, "error", err)
				}
				failing = err != nil
			}
		})
	}
	every(2*time.Second, "unseal Vault", s.unsealVault)
	every(10*time.Minute, "renew the certificates", s.renewCertificates)

	services := supervisor.New(s.dirs(), log, func(ctx context.Context, name string) error {
		if name == NomadClient {
			return s.nomadCanSign(ctx)
		}
		return nil
	})
	defer services.Close()
	var applied os.FileInfo
	// Changes come in runs, as the stack goes up or down, and between those this looks seldom.
	for changed := time.Now(); beacon.Sleep(ctx, min(max(time.Since(changed)/50, 50*time.Millisecond), 500*time.Millisecond)); {
		info, err := os.Stat(s.wantedPath())
		if err != nil || applied != nil && info.Size() == applied.Size() && info.ModTime().Equal(applied.ModTime()) && os.SameFile(info, applied) {
			continue
		}
		var wanted []supervisor.Service
		if err := atomicfile.ReadJSON(s.wantedPath(), &wanted); err != nil {
			log.Error("cannot read the list of services", "error", err)
		}
		services.Apply(ctx, wanted)
		applied, changed = info, time.Now()
	}
}
