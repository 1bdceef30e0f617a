package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/gateway"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/host"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/monitor/discovery"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// heapFloor is counted as live by the collector, which under load would otherwise run
// many times a second over a heap of a few megabytes. Its own pages are never touched.
const heapFloor = 16 << 20

// serviceFlags are the settings of the three services. Secrets come from the
// environment, since a command line is public.
type serviceFlags struct {
	identityFlags
	monitorFlags
	listen, socketDir, gateway, dataDir string
	mounts                              vaultinject.Mounts
	ownPorts                            []uint
	control                             controlFlags
	egress                              *egressFlags
	storage                             *storageFlags
	cluster                             *clusterFlags
}

func serve() *cobra.Command {
	f := &serviceFlags{}
	service := func(role mtls.Role, short string, run func(context.Context, *slog.Logger) error) *cobra.Command {
		command := &cobra.Command{Use: string(role), Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := untilInterrupted(command)
			defer stop()
			defer runtime.KeepAlive(make([]byte, heapFloor))
			if err := errors.Join(f.mounts.Check(), f.control.check()); err != nil {
				return err
			}
			return f.monitored(ctx, role, func(ctx context.Context, log *slog.Logger) error {
				f.monitor.Await("its token and certificate from Vault")
				settings, err := f.assume(ctx, role, log)
				if err != nil {
					return err
				}
				f.control.certificate = cmp.Or(settings.APICertificate, f.control.certificate)
				return run(ctx, log)
			})
		}}
		required(command, &f.listen, "listen", "the IP and port to listen on")
		f.identityFlags.addTo(command)
		f.monitorFlags.addTo(command)
		return command
	}
	control := service(mtls.Control, "Run the control plane; it reads YURT_DATABASE_URL, NOMAD_*, CONSUL_HTTP_* and VAULT_*", f.runControl)
	hostService := service(mtls.Host, "Run a host's service; it reads CONSUL_HTTP_* and AWS_*", f.runHost)
	gatewayService := service(mtls.Gateway, "Run a host's gateway; it reads VAULT_*", f.runGateway)
	for _, command := range []*cobra.Command{hostService, gatewayService} {
		command.Flags().StringVar(&f.socketDir, "socket-dir", "/run/yurt", "the driver's socket_dir")
	}
	addMountFlags(control.Flags(), &f.mounts)
	f.control.addTo(control)
	addMountFlags(gatewayService.Flags(), &f.mounts)
	f.egress = addEgressFlags(gatewayService)
	required(gatewayService, &f.dataDir, "data-dir", "where audit events wait for the control plane")
	for _, command := range []*cobra.Command{control, gatewayService} {
		command.Flags().UintSliceVar(&f.ownPorts, "own-ports", nil, "ports that stay shut on this host's addresses, even within --allow-private")
	}
	f.storage = addStorageFlags(hostService)
	_ = hostService.MarkFlagRequired("storage")
	_ = hostService.MarkFlagRequired("name")
	required(hostService, &f.gateway, "gateway", "the address of this host's gateway")
	addAddressFlag(hostService, &f.gatewayMetricsAt, "gateway-metrics", "that gateway's --metrics-listen, as `IP:PORT`, to register in Consul")

	command := &cobra.Command{Use: "serve", Short: "Run one of Yurt's services"}
	f.cluster = addClusterFlags(control, hostService)
	command.AddCommand(control, hostService, gatewayService)
	return command
}

func required(command *cobra.Command, into *string, name, usage string) {
	command.Flags().StringVar(into, name, "", usage)
	_ = command.MarkFlagRequired(name)
}

func (f *serviceFlags) runGateway(ctx context.Context, log *slog.Logger) (err error) {
	config := gateway.Config{Address: f.listen, SocketDir: f.socketDir, DataDir: f.dataDir, Identity: f.Dir, Vault: f.Vault, Mounts: f.mounts, Monitor: f.monitor, Log: log}
	watchVault(metrics.Gateway, f.Vault)
	if config.Upstream, err = f.upstream(f.egress); err != nil {
		return err
	}
	return gateway.Run(ctx, config)
}

func (f *serviceFlags) upstream(flags *egressFlags) (settings upstream.Settings, err error) {
	for _, port := range f.ownPorts {
		settings.OwnPorts = append(settings.OwnPorts, uint16(port))
	}
	if f.metricsAt.IsValid() {
		settings.OwnPorts = append(settings.OwnPorts, f.metricsAt.Port())
	}
	err = flags.apply(&settings)
	return settings, err
}

func (f *serviceFlags) runHost(ctx context.Context, log *slog.Logger) error {
	config := host.Config{
		Name: f.Host, Address: f.listen, Gateway: f.gateway, SocketDir: f.socketDir, Identity: f.Dir, Storage: f.storage.Storage,
		Monitor: f.monitor, Log: log,
	}
	if err := f.cluster.joinHost(&config); err != nil {
		return err
	}
	// The gateway parses hostile traffic, and so has no token for Consul.
	unlist, err := f.advertise(ctx, log, discovery.Target{Part: "host", Address: f.metricsAt},
		discovery.Target{Part: "driver", Address: f.metricsAt, Prefix: host.DriverPrefix}, discovery.Target{Part: "gateway", Address: f.gatewayMetricsAt})
	if err != nil {
		return err
	}
	defer unlist()
	return host.Run(ctx, config)
}
