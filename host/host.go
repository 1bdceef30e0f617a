// Package host is a host's voice in the cluster, which the driver cannot be: a
// Nomad plugin has no identity, and runs as root.
package host

import (
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"net/netip"
	"path/filepath"
	"time"

	consul "github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/host/archive"
	"github.com/yurt-sandbox/yurt/internal/httpserve"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/monitor"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

// Config is the host service's settings.
type Config struct {
	// Name is the host's name in its certificates.
	Name string
	// Address is listened on and published. Gateway is only published.
	Address, Gateway string
	// SocketDir is the driver's.
	SocketDir string
	Identity  mtls.Dir
	// Consul is nil in direct mode, where the control plane asks the host instead.
	Consul  *consul.Client
	Storage Storage
	Monitor *monitor.Monitor
	Log     *slog.Logger
}

// Run serves the driver's slots and the store to the control plane, and publishes them to Consul.
func Run(ctx context.Context, config Config) error {
	address, err := netip.ParseAddrPort(config.Address)
	if err != nil || address.Addr().IsUnspecified() {
		return fmt.Errorf("the address %q must be an IP and port that the control plane can reach", config.Address)
	}
	if err := config.Identity.Check(); err != nil {
		return err
	}
	objects, err := config.Storage.Open()
	if err != nil {
		return err
	}
	driver := hostapi.NewLocalClient(filepath.Join(config.SocketDir, hostapi.SlotsSocket))
	group, ctx := errgroup.WithContext(ctx)
	routes := hostapi.Handler(driver)
	hostapi.RoutePing(routes)
	hostapi.RouteWatcher(routes, watcher{driver: driver, seed: maphash.MakeSeed()})
	hostapi.RouteArchive(routes, &archiver{
		life: ctx, bucket: objects, store: archive.New(objects), slots: driver, log: config.Log,
		shelf: hostapi.ShelfAt(filepath.Join(config.SocketDir, hostapi.ShelfSocket)),
	})
	expose(config.Monitor, driver, objects)
	publisher := &publisher{config: config, address: address, driver: driver}
	if config.Consul == nil {
		hostapi.RouteAdmitter(routes, driver)
		hostapi.RouteLister(routes, lister{publisher, driver})
	} else {
		metrics.Host.Dependency("consul", 10*time.Second, publisher.probe)
		group.Go(func() error {
			publisher.run(ctx)
			return nil
		})
	}
	group.Go(func() error {
		handler := requestlog.Internal("host", metrics.Host, config.Log, routes)
		return httpserve.Serve(ctx, config.Address, config.Identity.Server(mtls.Control), handler, config.Log)
	})
	return group.Wait()
}
