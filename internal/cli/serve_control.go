package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/console"
	"github.com/yurt-sandbox/yurt/controlplane/e2b"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
	"github.com/yurt-sandbox/yurt/controlplane/mcp"
	"github.com/yurt-sandbox/yurt/controlplane/preview"
	"github.com/yurt-sandbox/yurt/controlplane/rest"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/httpserve"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/monitor/discovery"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// controlFlags are the settings that only the control plane has.
type controlFlags struct {
	previewURL, certificate  string
	lease, silence, farewell time.Duration
	pulls                    *egressFlags
	retention                *retentionFlags
}

func (f *controlFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	addPreviewFlag(command, &f.previewURL)
	f.retention, f.pulls = addRetentionFlags(command), addEgressFlags(command)
	_ = flags.MarkHidden("sandbox-mbps")
	flags.StringVar(&f.certificate, "api-certificate", "", "serve HTTPS, with the PEM chain and key in this file, which may be replaced at any time")
	flags.DurationVar(&f.lease, "lease", controlplane.DefaultLease, "how long a host that is cut off goes on carrying its guests' traffic")
	flags.DurationVar(&f.silence, "host-silence", controlplane.DefaultHostSilence, "how long a host may go unheard before its sandboxes have failed")
	flags.DurationVar(&f.farewell, "shutdown-delay", 0, "how long to fail /readyz and serve on, after a signal to stop")
}

func (f *controlFlags) check() error {
	if min(f.lease, f.silence) < controlplane.ShortestSilence {
		return fmt.Errorf("--lease and --host-silence must be at least %s", controlplane.ShortestSilence)
	}
	return f.retention.check()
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

func (f *serviceFlags) configureControl(log *slog.Logger) (config controlplane.Config, _ error) {
	own := f.control
	config = controlplane.Config{
		AuditRetention: own.retention.audit, Lease: own.lease, HostSilence: own.silence, Log: log,
		Retention: store.Retention{Failed: own.retention.failed, Suspended: own.retention.suspended, Deleted: own.retention.deleted},
	}
	local := "http://localhost:"
	if own.certificate != "" {
		local = "https://localhost:"
	}
	_, port, _ := net.SplitHostPort(f.listen)
	previews, previewErr := controlplane.ParsePreviewDomain(cmp.Or(own.previewURL, local+port))
	pulls, pullsErr := f.upstream(own.pulls)
	err := errors.Join(previewErr, pullsErr)
	if err == nil {
		config.Vault, config.Previews = vaultinject.NewKeeper(f.Vault, f.mounts), previews
		config.Upstream, err = upstream.New(pulls)
	}
	if err == nil {
		err = f.cluster.joinControl(&config, f.Dir)
	}
	return config, err
}

func (f *serviceFlags) runControl(interrupted context.Context, log *slog.Logger) error {
	url := os.Getenv("YURT_DATABASE_URL")
	if url == "" {
		return errors.New("set YURT_DATABASE_URL to PostgreSQL's address")
	}
	config, err := f.configureControl(log)
	if err != nil {
		return err
	}
	tlsConfig, err := httpserve.Certificate(f.control.certificate)
	if err != nil {
		return fmt.Errorf("--api-certificate: %w", err)
	}
	unlist, err := f.advertise(interrupted, log, discovery.Target{Part: "control", Address: f.metricsAt})
	if err != nil {
		return err
	}
	defer unlist()
	f.monitor.Await("PostgreSQL, and its migrations")
	if config.Store, err = store.OpenWarm(interrupted, url); err != nil {
		return err
	}
	defer config.Store.Close()

	var background sync.WaitGroup
	defer background.Wait()
	life, stop := context.WithCancel(context.WithoutCancel(interrupted))
	defer stop()
	service := controlplane.New(life, config)
	background.Go(service.Run)
	service.ReportTo(metrics.Control)
	watchVault(metrics.Control, f.Vault)
	f.monitor.SetReadiness(service.Ready)
	context.AfterFunc(interrupted, func() {
		service.Retire()
		time.AfterFunc(f.control.farewell, stop)
	})
	// net/http logs what a guest's server sends out of turn.
	stdlog.SetOutput(io.Discard)
	handler := rest.Handler(service, log)
	handler = mcp.Handler(service, handler, log)
	handler = console.Handler(handler)
	handler = e2b.Handler(service, config.Previews, handler, log)
	handler = edge.Observe(service, handler, log)
	return httpserve.Serve(life, f.listen, tlsConfig, preview.Handler(service, config.Previews, handler, log), log)
}
