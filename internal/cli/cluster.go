package cli

import (
	"cmp"
	"errors"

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
type clusterFlags struct{ namespace, nodePool string }

func addClusterFlags(control *cobra.Command) *clusterFlags {
	f := &clusterFlags{}
	control.Flags().StringVar(&f.namespace, "nomad-namespace", "", "the namespace of pools and slots (default NOMAD_NAMESPACE, or Nomad's own)")
	control.Flags().StringVar(&f.nodePool, "nomad-node-pool", "", "the node pool of slots that no pool's job describes (default Nomad's own)")
	return f
}

func (f *clusterFlags) joinControl(config *controlplane.Config, identity mtls.Dir) error {
	settings := nomad.DefaultConfig()
	settings.Namespace = cmp.Or(f.namespace, settings.Namespace)
	consulClient, consulErr := consul.NewClient(consul.DefaultConfig())
	nomadClient, nomadErr := nomad.NewClient(settings)
	config.Fleet = fleet.New(fleet.InConsul(consulClient, config.Log), identity)
	config.Pools = pool.NewCatalog(nomadClient, config.Log)
	config.Pools.NodePool = f.nodePool
	config.Nodes = drain.NewWatcher(nomadClient, config.Log)
	return errors.Join(consulErr, nomadErr)
}

func (f *clusterFlags) joinHost(config *host.Config) (err error) {
	config.Consul, err = consul.NewClient(consul.DefaultConfig())
	return err
}
