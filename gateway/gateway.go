// Package gateway carries every byte into and out of a host's guests. It parses
// what they send, so it runs unprivileged and is handed its sockets by the driver.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"path/filepath"
	"time"

	vault "github.com/hashicorp/vault/api"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/gateway/authority"
	"github.com/yurt-sandbox/yurt/gateway/egress"
	"github.com/yurt-sandbox/yurt/gateway/spool"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/httpserve"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/monitor"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// maxPooledSockets bounds the gateway's memory where the open-file limit does not.
const maxPooledSockets = 1 << 16

// Config is the gateway's settings.
type Config struct {
	Address string
	// SocketDir is the driver's.
	SocketDir string
	// DataDir holds audit events until the control plane collects them.
	DataDir  string
	Identity mtls.Dir
	Upstream upstream.Settings
	// Vault has the gateway's own token, which can only have intermediates signed.
	Vault   *vault.Client
	Mounts  vaultinject.Mounts
	Monitor *monitor.Monitor
	Log     *slog.Logger
}

// Run serves guests' egress, and relays the control plane's calls to their agents and ports.
func Run(ctx context.Context, config Config) error {
	if err := config.Identity.Check(); err != nil {
		return err
	}
	// net/http logs what misbehaving origins send, which may be an echo of a secret.
	log.SetOutput(io.Discard)
	// Secrets and signing keys are in this process's memory, and must not reach a core file.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	services, err := newServices(config)
	if err != nil {
		return err
	}
	go services.Authority.Run(ctx, config.Log)
	go services.Audit.Run(ctx)

	guests := &guests{started: time.Now(), driver: hostapi.Handoff(filepath.Join(config.SocketDir, hostapi.HandoffSocket))}
	mux := http.NewServeMux()
	mux.HandleFunc(hostapi.RelayPattern, guests.relay)
	mux.HandleFunc(hostapi.PortPattern, guests.port)
	policies := &policies{services: services, guests: guests}
	policies.lease = newLease(policies.closeAll)
	hostapi.RouteLeaser(mux, policies.lease)
	hostapi.RouteGateway(mux, policies)
	hostapi.RouteWatcher(mux, policies)
	config.Monitor.SetReadiness(func(context.Context) error {
		if !policies.lease.held() {
			return errors.New("it has no lease from the control plane, so its guests have no network")
		}
		return nil
	})
	handler := requestlog.Internal("gateway", metrics.Gateway, config.Log, mux)
	return httpserve.Serve(ctx, config.Address, config.Identity.Server(mtls.Control), handler, config.Log)
}

func newServices(config Config) (services egress.Services, err error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return services, err
	}
	services = egress.Services{
		Authority:      authority.New(config.Vault, config.Mounts.PKI),
		Injector:       vaultinject.NewInjector(config.Vault, config.Mounts, config.Log),
		Sockets:        egress.NewSocketPool(int(min(files.Cur/2, maxPooledSockets))),
		BytesPerSecond: rate.Limit(cmp.Or(config.Upstream.Megabits, upstream.DefaultMegabits)) * 1e6 / 8,
		Log:            config.Log,
	}
	if services.Network, err = upstream.New(config.Upstream); err != nil {
		return services, err
	}
	if services.Audit, err = spool.Open(filepath.Join(config.DataDir, "audit"), spool.DefaultLimits); err != nil {
		return services, fmt.Errorf("open the audit queue: %w", err)
	}
	return services, nil
}
