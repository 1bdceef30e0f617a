package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/drain"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/host"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

// clusterFlags say what places a service's slots, and where hosts are listed.
type clusterFlags struct {
	namespace, nodePool string
	// These are direct mode's.
	onlyHost, poolsFile string
	unlisted            bool
}

func addClusterFlags(control, hostService *cobra.Command) *clusterFlags {
	f := &clusterFlags{}
	control.Flags().StringVar(&f.namespace, "nomad-namespace", "", "the namespace of pools and slots (default NOMAD_NAMESPACE, or Nomad's own)")
	control.Flags().StringVar(&f.nodePool, "nomad-node-pool", "", "the node pool of slots that no pool's job describes (default Nomad's own)")
	control.Flags().StringVar(&f.onlyHost, "direct", "", "use no Nomad and no Consul, but the one host whose service is at NAME=IP:PORT")
	control.Flags().StringVar(&f.poolsFile, "direct-pools", "", "the file that defines the pools of --direct")
	control.MarkFlagsRequiredTogether("direct", "direct-pools")
	hostService.Flags().BoolVar(&f.unlisted, "direct", false, "use no Consul, and let the control plane start slots")
	return f
}

func (f *clusterFlags) joinControl(config *controlplane.Config, identity mtls.Dir) error {
	if f.onlyHost != "" {
		return f.joinOnlyHost(config, identity)
	}
	settings := nomad.DefaultConfig()
	settings.Namespace = cmp.Or(f.namespace, settings.Namespace)
	consulClient, consulErr := consul.NewClient(consul.DefaultConfig())
	nomadClient, nomadErr := nomad.NewClient(settings)
	config.Fleet = fleet.New(fleet.InConsul(consulClient, config.Log), identity)
	config.Pools = pool.InNomad(nomadClient, f.nodePool, config.Log)
	config.Nodes = drain.NewWatcher(nomadClient, config.Log)
	return errors.Join(consulErr, nomadErr)
}

func (f *clusterFlags) joinOnlyHost(config *controlplane.Config, identity mtls.Dir) (err error) {
	name, address, _ := strings.Cut(f.onlyHost, "=")
	if _, err := netip.ParseAddrPort(address); err != nil || name == "" {
		return fmt.Errorf("--direct is %q, and must be NAME=IP:PORT", f.onlyHost)
	}
	only := fleet.HostAt(name, address, identity)
	config.Fleet = fleet.New(fleet.Direct(only, config.Log), identity)
	config.Pools, err = pool.Direct(only, f.poolsFile, config.Log)
	return err
}

func (f *clusterFlags) joinHost(config *host.Config) (err error) {
	if !f.unlisted {
		config.Consul, err = consul.NewClient(consul.DefaultConfig())
	}
	return err
}
