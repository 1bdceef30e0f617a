package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/rest"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/gateway"
	"github.com/yurt-sandbox/yurt/host"
	"github.com/yurt-sandbox/yurt/internal/httpserve"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

// serviceFlags are the settings of the three services. Secrets come from the
// environment, since a command line is public.
type serviceFlags struct {
	listen, tlsDir, socketDir, name, gateway string
}

func serve() *cobra.Command {
	f := &serviceFlags{}
	service := func(name, short string, run func(context.Context, *slog.Logger) error) *cobra.Command {
		command := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := untilInterrupted(command)
			defer stop()
			return run(ctx, slog.New(slog.NewJSONHandler(os.Stderr, nil)))
		}}
		required(command, &f.listen, "listen", "the IP and port to listen on")
		required(command, &f.tlsDir, "tls-dir", "the directory with "+mtls.IdentityFile+" and "+mtls.CAFile)
		return command
	}
	control := service("control", "Run the control plane; it reads YURT_DATABASE_URL, NOMAD_* and CONSUL_HTTP_*", f.runControl)
	hostService := service("host", "Run a host's service; it reads CONSUL_HTTP_*", f.runHost)
	gatewayService := service("gateway", "Run a host's gateway", f.runGateway)
	for _, command := range []*cobra.Command{hostService, gatewayService} {
		command.Flags().StringVar(&f.socketDir, "socket-dir", "/run/yurt", "the driver's socket_dir")
	}
	required(hostService, &f.name, "name", "the host's name, as in its certificates")
	required(hostService, &f.gateway, "gateway", "the address of this host's gateway")

	command := &cobra.Command{Use: "serve", Short: "Run one of Yurt's services"}
	command.AddCommand(control, hostService, gatewayService)
	return command
}

func required(command *cobra.Command, into *string, name, usage string) {
	command.Flags().StringVar(into, name, "", usage)
	_ = command.MarkFlagRequired(name)
}

func (f *serviceFlags) runGateway(ctx context.Context, log *slog.Logger) error {
	return gateway.Run(ctx, gateway.Config{Address: f.listen, SocketDir: f.socketDir, Identity: mtls.Dir(f.tlsDir), Log: log})
}

func (f *serviceFlags) runHost(ctx context.Context, log *slog.Logger) error {
	client, err := consul.NewClient(consul.DefaultConfig())
	if err != nil {
		return err
	}
	return host.Run(ctx, host.Config{
		Name: f.name, Address: f.listen, Gateway: f.gateway, SocketDir: f.socketDir, Identity: mtls.Dir(f.tlsDir), Consul: client, Log: log,
	})
}

func (f *serviceFlags) runControl(ctx context.Context, log *slog.Logger) error {
	url := os.Getenv("YURT_DATABASE_URL")
	if url == "" {
		return errors.New("set YURT_DATABASE_URL to PostgreSQL's address")
	}
	identity := mtls.Dir(f.tlsDir)
	consulClient, consulErr := consul.NewClient(consul.DefaultConfig())
	nomadClient, nomadErr := nomad.NewClient(nomad.DefaultConfig())
	if err := errors.Join(identity.Check(), consulErr, nomadErr); err != nil {
		return err
	}
	records, err := store.Open(ctx, url)
	if err != nil {
		return err
	}
	defer records.Close()

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	service := controlplane.New(ctx, records, fleet.New(consulClient, identity, log), pool.NewCatalog(nomadClient, log), log)
	background.Go(service.Run)
	return httpserve.Serve(ctx, f.listen, nil, rest.Handler(service, log), log)
}
