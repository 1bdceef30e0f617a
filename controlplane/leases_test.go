package controlplane

import (
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/controlplane/fleet/fleettest"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/testserver"
)

func TestOnlyAHostThatNoReplicaHearsIsLost(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	records := Must(store.Open(ctx, testserver.Postgres(t, "-F").URL))(t)
	t.Cleanup(records.Close)
	consul, registry := testserver.Consul(t)
	cluster := fleettest.Start(t, registry, 4, 1)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	replica := func() *Service {
		service := New(ctx, Config{
			Store: records, Fleet: fleet.New(fleet.InConsul(registry, discard), cluster.Control), Log: discard, HostSilence: 8 * time.Second, Lease: time.Hour,
			Pools: pool.InNomad(Must(nomad.NewClient(&nomad.Config{Address: cluster.Nomad.URL}))(t), "", discard),
		})
		running.Go(service.Run)
		return service
	}
	_, key, err := records.CreateKey(ctx, store.NewKey{Organisation: "o", Project: "p", Name: "key"})
	Check(t, err)
	caller, on := Caller{Identity: Must(records.Authenticate(ctx, key))(t)}, map[string]string{}
	for _, host := range cluster.Hosts {
		row := store.Sandbox{ID: store.NewID("s"), Project: caller.Project, Host: host.Name, Root: fleettest.RootID, Network: &api.Network{Allow: api.Hosts("a.test")}}
		row = Must(records.InsertSandbox(ctx, row, store.Attempt{}, nil))(t)
		job := host.Seed(row.Ref())
		Check(t, records.AddSlot(ctx, store.Slot{Job: job}))
		on[host.Name] = Must(records.MarkPlaced(ctx, row.Ref(), hostapi.Slot{Job: job}, ""))(t).ID
	}
	replica()
	for _, host := range cluster.Hosts {
		eventuallyTrue(t, "each gateway has its policy", func() bool { return len(host.Gateway.Enforced()) == 1 })
	}
	eventuallyTrue(t, "each host has a lease", func() bool {
		uses := Must(records.HostUses(ctx))(t)
		return len(uses) == len(cluster.Hosts) && len(Must(records.Unrenewed(ctx, time.Hour))(t)) == 0
	})
	stateOn := func(host *fleettest.Host) api.State { return Must(records.Sandbox(ctx, on[host.Name]))(t).State }

	// This one has only the record to find the hosts by.
	consul.Stop()
	second := replica()
	dead, noGateway, noService, well := cluster.Hosts[0], cluster.Hosts[1], cluster.Hosts[2], cluster.Hosts[3]
	noGateway.Gateway.Down.Store(true)
	noService.Down.Store(true)
	dead.Down.Store(true)
	dead.Gateway.Down.Store(true)
	eventuallyTrue(t, "the dead host's sandbox has failed", func() bool { return stateOn(dead) == api.StateFailed })
	eventuallyTrue(t, "the second replica knows", func() bool { host, _ := second.fleet.Host(dead.Name); return host.Lost })
	Equal(t, "the others' states", [3]api.State{stateOn(noGateway), stateOn(noService), stateOn(well)}, [3]api.State{api.StateRunning, api.StateRunning, api.StateRunning})
	host, _ := second.fleet.Host(noGateway.Name)
	Equal(t, "whether one with no gateway can be drained, and takes sandboxes", [2]bool{host.Healthy, host.Open()}, [2]bool{true, false})
	noGateway.Gateway.Down.Store(false)
	noService.Down.Store(false)
	Equal(t, "whether a new sandbox is elsewhere", Must(second.CreateSandbox(ctx, caller, api.CreateSandbox{}))(t).Host != dead.Name, true)

	dead.Down.Store(false)
	dead.Gateway.Down.Store(false)
	eventuallyTrue(t, "the host is found", func() bool { host, _ := second.fleet.Host(dead.Name); return !host.Lost })
	Equal(t, "the policies that its gateway still has", len(dead.Gateway.Enforced()), 0)
	Equal(t, "its sandbox's state", stateOn(dead), api.StateFailed)
	Equal(t, "whether it has kept the sandbox", dead.Holds(on[dead.Name]), true)
}
