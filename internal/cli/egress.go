package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
)

const proxyVariable = "YURT_UPSTREAM_PROXY"

// egressFlags are the operator's egress settings, for `up` and for a gateway.
type egressFlags struct {
	command                 *cobra.Command
	allowPrivate            []string
	resolver, caFile, proxy string
	megabits                uint
}

func addEgressFlags(command *cobra.Command) *egressFlags {
	f, flags := &egressFlags{command: command}, command.Flags()
	flags.StringSliceVar(&f.allowPrivate, "allow-private", nil, "a private range that policies may name, as CIDR[:PORT][@ORG/PROJECT]")
	flags.StringVar(&f.resolver, "resolver", "", "the DNS server for guests' names, as ADDRESS:PORT (default the host's)")
	flags.StringVar(&f.caFile, "upstream-ca", "", "a PEM file of roots to trust for origins, beside the host's")
	flags.StringVar(&f.proxy, "upstream-proxy", "", "an HTTP proxy to send public traffic through; put one with a password in "+proxyVariable)
	flags.UintVar(&f.megabits, "sandbox-mbps", upstream.DefaultMegabits, "the megabits a second that each sandbox may move")
	return f
}

// apply changes the settings that were given, and leaves the rest.
func (f *egressFlags) apply(settings *upstream.Settings) error {
	given := f.command.Flags().Changed
	if given("allow-private") {
		settings.AllowPrivate = slices.DeleteFunc(slices.Clone(f.allowPrivate), func(entry string) bool { return entry == "" })
	}
	if given("sandbox-mbps") {
		if settings.Megabits = f.megabits; f.megabits == 0 {
			return errors.New("--sandbox-mbps must be at least 1")
		}
	}
	if given("resolver") {
		settings.Resolver = f.resolver
	}
	if proxy, set := os.LookupEnv(proxyVariable); given("upstream-proxy") {
		settings.Proxy = f.proxy
	} else if set {
		settings.Proxy = proxy
	}
	if given("upstream-ca") {
		settings.Roots = ""
	}
	if f.caFile != "" {
		text, err := strictjson.ReadText(f.caFile)
		if err == nil {
			settings.Roots, err = upstream.Certificates(text)
		}
		if err != nil {
			return fmt.Errorf("--upstream-ca %s: %w", f.caFile, err)
		}
	}
	_, err := upstream.New(*settings)
	return err
}
