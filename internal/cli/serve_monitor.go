package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"sync"
	"time"

	consul "github.com/hashicorp/consul/api"
	vault "github.com/hashicorp/vault/api"
	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/internal/httpserve"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/monitor"
	"github.com/yurt-sandbox/yurt/internal/monitor/discovery"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

// monitorFlags say how a service is watched.
type monitorFlags struct {
	metricsAt, gatewayMetricsAt netip.AddrPort
	logLevel                    slog.Level
	monitor                     *monitor.Monitor
}

func (f *monitorFlags) addTo(command *cobra.Command) {
	addAddressFlag(command, &f.metricsAt, "metrics-listen", "serve /metrics, /healthz and /readyz at this `IP:PORT`, in plain HTTP and to anyone")
	command.Flags().TextVar(&f.logLevel, "log-level", slog.LevelInfo, "the least `LEVEL` to log: debug, info, warn or error")
}

func addAddressFlag(command *cobra.Command, into *netip.AddrPort, name, usage string) {
	command.Flags().Func(name, usage, func(text string) (err error) {
		if *into, err = netip.ParseAddrPort(text); err != nil || into.Port() == 0 {
			return errors.New("it must be an IP and a port, such as 127.0.0.1:7410")
		}
		return nil
	})
}

// monitored runs a service with its log, and answers for it from before it starts until after it stops.
func (f *monitorFlags) monitored(ctx context.Context, role mtls.Role, run func(context.Context, *slog.Logger) error) error {
	log := requestlog.NewLogger(os.Stderr, &slog.HandlerOptions{Level: f.logLevel})
	f.monitor = monitor.New(map[mtls.Role]metrics.Service{mtls.Control: metrics.Control, mtls.Host: metrics.Host, mtls.Gateway: metrics.Gateway}[role])
	if !f.metricsAt.IsValid() {
		return run(ctx, log)
	}
	listener, err := httpserve.Listen(ctx, f.metricsAt.String())
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	defer inBackground(ctx, func(life context.Context) {
		if err := httpserve.ServeOn(life, listener, f.monitor, log); life.Err() == nil {
			log.Error("the metrics are no longer served", "error", err)
		}
	})()
	return run(ctx, log)
}

// advertise lists targets in Consul until stop is called. Those with no address are left out, as all are in direct mode.
func (f *serviceFlags) advertise(ctx context.Context, log *slog.Logger, targets ...discovery.Target) (stop func(), _ error) {
	if f.cluster.onlyHost != "" || f.cluster.unlisted {
		return func() {}, nil
	}
	client, err := consul.NewClient(consul.DefaultConfig())
	if err != nil {
		return nil, err
	}
	unlist := inBackground(ctx, func(life context.Context) {
		var listed sync.WaitGroup
		defer listed.Wait()
		for _, target := range targets {
			if target.Address.IsValid() {
				listed.Go(func() { discovery.Advertise(life, client, target, log) })
			}
		}
	})
	return func() {
		// A service that fails stays listed, so that it shows as down.
		if ctx.Err() != nil {
			unlist()
		}
	}, nil
}

// watchVault reports whether Vault answers and is unsealed. Asking that takes no token.
func watchVault(service metrics.Service, client *vault.Client) {
	service.Dependency("vault", 10*time.Second, func(ctx context.Context) error {
		status, err := client.Sys().SealStatusWithContext(ctx)
		if err == nil && status.Sealed {
			return errors.New("Vault is sealed")
		}
		return err
	})
}

// inBackground runs work, whatever becomes of ctx, until stop is called. That waits for it.
func inBackground(ctx context.Context, work func(context.Context)) (stop func()) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { work(life) })
	return func() {
		end()
		running.Wait()
	}
}
