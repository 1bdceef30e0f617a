package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	stdlog "log"
	"log/slog"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	vault "github.com/hashicorp/vault/api"
	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/e2b"
	"github.com/yurt-sandbox/yurt/controlplane/mcp"
	"github.com/yurt-sandbox/yurt/controlplane/preview"
	"github.com/yurt-sandbox/yurt/controlplane/rest"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/gateway"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/host"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/httpserve"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// heapFloor is counted as live by the collector, which under load would otherwise run
// many times a second over a heap of a few megabytes. Its own pages are never touched.
const heapFloor = 16 << 20

// serviceFlags are the settings of the three services. Secrets come from the
// environment, since a command line is public.
type serviceFlags struct {
	listen, tlsDir, socketDir, name, gateway, dataDir, previewURL string
	mounts                                                        vaultinject.Mounts
	egress, pulls                                                 *egressFlags
	storage                                                       *storageFlags
	ownPorts                                                      []uint
	retention                                                     *retentionFlags
	cluster                                                       *clusterFlags
}

func serve() *cobra.Command {
	f := &serviceFlags{}
	service := func(name, short string, run func(context.Context, *slog.Logger) error) *cobra.Command {
		command := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := untilInterrupted(command)
			defer stop()
			defer runtime.KeepAlive(make([]byte, heapFloor))
			return run(ctx, slog.New(slog.NewJSONHandler(os.Stderr, nil)))
		}}
		required(command, &f.listen, "listen", "the IP and port to listen on")
		required(command, &f.tlsDir, "tls-dir", "the directory with "+mtls.IdentityFile+" and "+mtls.CAFile)
		return command
	}
	control := service("control", "Run the control plane; it reads YURT_DATABASE_URL, NOMAD_*, CONSUL_HTTP_* and VAULT_*", f.runControl)
	hostService := service("host", "Run a host's service; it reads CONSUL_HTTP_* and AWS_*", f.runHost)
	gatewayService := service("gateway", "Run a host's gateway; it reads VAULT_*", f.runGateway)
	for _, command := range []*cobra.Command{hostService, gatewayService} {
		command.Flags().StringVar(&f.socketDir, "socket-dir", "/run/yurt", "the driver's socket_dir")
	}
	addMountFlags(control.Flags(), &f.mounts)
	addPreviewFlag(control, &f.previewURL)
	f.retention = addRetentionFlags(control)
	addMountFlags(gatewayService.Flags(), &f.mounts)
	f.egress, f.pulls = addEgressFlags(gatewayService), addEgressFlags(control)
	_ = control.Flags().MarkHidden("sandbox-mbps")
	required(gatewayService, &f.dataDir, "data-dir", "where audit events wait for the control plane")
	for _, command := range []*cobra.Command{control, gatewayService} {
		command.Flags().UintSliceVar(&f.ownPorts, "own-ports", nil, "ports that stay shut on this host's addresses, even within --allow-private")
	}
	f.storage = addStorageFlags(hostService)
	_ = hostService.MarkFlagRequired("storage")
	required(hostService, &f.name, "name", "the host's name, as in its certificates and in Nomad")
	required(hostService, &f.gateway, "gateway", "the address of this host's gateway")

	command := &cobra.Command{Use: "serve", Short: "Run one of Yurt's services"}
	f.cluster = addClusterFlags(control)
	command.AddCommand(control, hostService, gatewayService)
	return command
}

func required(command *cobra.Command, into *string, name, usage string) {
	command.Flags().StringVar(into, name, "", usage)
	_ = command.MarkFlagRequired(name)
}

const previewFlag = "preview-url"

func addPreviewFlag(command *cobra.Command, into *string) {
	command.Flags().StringVar(into, previewFlag, "", "exposed ports are at PORT-ID under this, such as https://preview.example.net (default localhost, at the API's port)")
}

// givenPreviewURL is nil if `up` is to keep the last.
func givenPreviewURL(command *cobra.Command) *string {
	if flag := command.Flag(previewFlag); flag.Changed {
		return new(flag.Value.String())
	}
	return nil
}

func checkPreviewURL(url string) (err error) {
	if url != "" {
		_, err = controlplane.ParsePreviewDomain(url)
	}
	return err
}

func (f *serviceFlags) runGateway(ctx context.Context, log *slog.Logger) error {
	config := gateway.Config{Address: f.listen, SocketDir: f.socketDir, DataDir: f.dataDir, Identity: mtls.Dir(f.tlsDir), Mounts: f.mounts, Log: log}
	var err error
	if config.Vault, err = f.vault(ctx, log); err != nil {
		return err
	}
	if config.Upstream, err = f.upstream(f.egress); err != nil {
		return err
	}
	return gateway.Run(ctx, config)
}

func (f *serviceFlags) upstream(flags *egressFlags) (settings upstream.Settings, err error) {
	for _, port := range f.ownPorts {
		settings.OwnPorts = append(settings.OwnPorts, uint16(port))
	}
	err = flags.apply(&settings)
	return settings, err
}

// vault keeps the service's token alive until ctx ends. It does not wait for Vault,
// since most of a service's work needs none.
func (f *serviceFlags) vault(ctx context.Context, log *slog.Logger) (*vault.Client, error) {
	client, err := vault.NewClient(nil)
	if err = errors.Join(err, f.mounts.Check()); err != nil {
		return nil, err
	}
	if client.Token() == "" {
		return nil, errors.New("set VAULT_ADDR and VAULT_TOKEN; `yurt vault setup` names the token's policy")
	}
	client.SetMaxRetries(0)
	go func() {
		for pause := time.Duration(0); beacon.Sleep(ctx, pause); {
			pause = time.Minute
			if renewed, err := client.Auth().Token().RenewSelfWithContext(ctx, 0); err == nil && renewed.Auth != nil {
				pause = max(time.Second, time.Duration(renewed.Auth.LeaseDuration)*time.Second/3)
			} else if ctx.Err() == nil {
				log.Warn("cannot renew the service's Vault token; retrying", "error", err)
			}
		}
	}()
	return client, nil
}

func (f *serviceFlags) runHost(ctx context.Context, log *slog.Logger) error {
	config := host.Config{
		Name: f.name, Address: f.listen, Gateway: f.gateway, SocketDir: f.socketDir, Identity: mtls.Dir(f.tlsDir), Storage: f.storage.Storage, Log: log,
	}
	if err := f.cluster.joinHost(&config); err != nil {
		return err
	}
	return host.Run(ctx, config)
}

func (f *serviceFlags) runControl(ctx context.Context, log *slog.Logger) error {
	url := os.Getenv("YURT_DATABASE_URL")
	if url == "" {
		return errors.New("set YURT_DATABASE_URL to PostgreSQL's address")
	}
	identity := mtls.Dir(f.tlsDir)
	config := controlplane.Config{AuditRetention: f.retention.audit, Log: log}
	clusterErr := f.cluster.joinControl(&config, identity)
	vaultClient, vaultErr := f.vault(ctx, log)
	_, port, _ := net.SplitHostPort(f.listen)
	previews, previewErr := controlplane.ParsePreviewDomain(cmp.Or(f.previewURL, "http://localhost:"+port))
	if err := errors.Join(identity.Check(), clusterErr, vaultErr, previewErr, f.retention.check()); err != nil {
		return err
	}
	pulls, err := f.upstream(f.pulls)
	if err != nil {
		return err
	}
	registries, err := upstream.New(pulls)
	if err != nil {
		return err
	}
	records, err := store.OpenWarm(ctx, url)
	if err != nil {
		return err
	}
	defer records.Close()

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	config.Store, config.Vault, config.Previews, config.Upstream = records, vaultinject.NewKeeper(vaultClient, f.mounts), previews, registries
	config.Retention = store.Retention{Failed: f.retention.failed, Suspended: f.retention.suspended}
	service := controlplane.New(ctx, config)
	background.Go(service.Run)
	// net/http logs what a guest's server sends out of turn.
	stdlog.SetOutput(io.Discard)
	handler := rest.Handler(service, log)
	handler = mcp.Handler(service, handler, log)
	handler = e2b.Handler(service, previews, handler, log)
	return httpserve.Serve(ctx, f.listen, nil, preview.Handler(service, previews, handler, log), log)
}
