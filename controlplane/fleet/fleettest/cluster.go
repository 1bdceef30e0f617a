// Package fleettest simulates hosts, their gateways and the Nomad that places their slots.
// Hosts speak the real protocol over mTLS, and register in a real Consul.
package fleettest

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	. "github.com/yurt-sandbox/yurt/internal/testenv" //nolint:revive // This is test code.
)

const (
	// Pool is the name of the one pool, and of its template.
	Pool = "base"
	// RootID names the authority that every guest trusts.
	RootID = "root"

	class = "simulated"
	// settleDelay is as in the host's service.
	settleDelay = 50 * time.Millisecond
)

// Shape is that of the pool's slots.
var Shape = task.Shape{Template: Pool, Resources: task.DefaultResources}

// Cluster is the hosts, and their Nomad.
type Cluster struct {
	Hosts []*Host
	Nomad *Nomad
	// Control is the identity that the hosts answer.
	Control mtls.Dir

	life             context.Context
	consul           *consul.Client
	service, gateway *net.TCPAddr
}

// Start registers hosts with no slots, and a pool that wants so many warm ones on each.
func Start(t testing.TB, registry *consul.Client, hosts, warmEach int) *Cluster {
	t.Helper()
	issue := newAuthority(t)
	c := &Cluster{Control: issue(mtls.Control), life: t.Context(), consul: registry}
	c.Nomad = startNomad(t, c, hosts*warmEach)
	routes := map[string]http.Handler{}
	for i := range hosts {
		h := newHost(c, fmt.Sprint("host-", i))
		c.Hosts = append(c.Hosts, h)
		service, gateway := hostapi.Handler(h), http.NewServeMux()
		hostapi.RoutePing(service)
		hostapi.RouteWatcher(service, h)
		hostapi.RouteArchive(service, archive{})
		hostapi.RouteGateway(gateway, h.Gateway)
		hostapi.RouteLeaser(gateway, h.Gateway)
		hostapi.RouteWatcher(gateway, h.Gateway)
		routes[mtls.Host.Name(h.Name)], routes[mtls.Gateway.Name(h.Name)] = h.unlessDown(service), h.Gateway.unlessDown(gateway)
	}
	// Each host is a name at one address, and has connections of its own all the same.
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { routes[r.TLS.ServerName].ServeHTTP(w, r) })
	c.service = serve(t, handler, issue(mtls.Host).Server(mtls.Control)).Listener.Addr().(*net.TCPAddr)
	c.gateway = serve(t, handler, issue(mtls.Gateway).Server(mtls.Control)).Listener.Addr().(*net.TCPAddr)
	c.eachHost(t, c.register)
	return c
}

func serve(t testing.TB, handler http.Handler, config *tls.Config) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.BaseContext = func(net.Listener) context.Context { return t.Context() }
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if config != nil {
		server.Listener = tls.NewListener(server.Listener, config)
	}
	server.Start()
	t.Cleanup(server.Close)
	return server
}

// Publish tells Consul of the slots that have been seeded.
func (c *Cluster) Publish(t testing.TB) { c.eachHost(t, c.publish) }

func (c *Cluster) eachHost(t testing.TB, do func(*Host) error) {
	var hosts errgroup.Group
	hosts.SetLimit(32)
	for _, h := range c.Hosts {
		hosts.Go(func() error { return do(h) })
	}
	Check(t, hosts.Wait())
}

func (c *Cluster) register(h *Host) error {
	return c.put(h, hostapi.HostService, []string{hostapi.TemplateTag + Pool}, map[string]string{
		hostapi.MetaGateway: c.gateway.String(), hostapi.MetaHypervisor: task.Firecracker, hostapi.MetaClass: hostapi.ClassDigest(class),
		hostapi.MetaSharedStore: "true", hostapi.MetaMemoryMB: "131072",
	})
}

func (c *Cluster) publish(h *Host) error {
	h.publishing.Lock()
	defer h.publishing.Unlock()
	counts := h.count()
	return c.put(h, hostapi.PoolService, nil, map[string]string{
		hostapi.MetaPool: Pool, hostapi.MetaStarting: "0",
		hostapi.MetaWarm: strconv.Itoa(counts[hostapi.SlotWarm]), hostapi.MetaClaimed: strconv.Itoa(counts[hostapi.SlotClaimed]),
	})
}

// publishSoon gives up if Consul is down.
func (c *Cluster) publishSoon(h *Host) {
	go func() {
		if beacon.Sleep(c.life, settleDelay) {
			_ = c.publish(h)
		}
	}()
}

// put writes to the catalog what the host's own agent would.
func (c *Cluster) put(h *Host, service string, tags []string, meta map[string]string) error {
	type object = map[string]any
	id, address := service+"-"+h.Name, c.service.IP.String()
	meta[hostapi.MetaHost] = h.Name
	// The client's own types have fields that older servers refuse.
	_, err := c.consul.Raw().Write("/v1/catalog/register", object{
		"Node": h.Name, "Address": address,
		"Service": object{"ID": id, "Service": service, "Address": address, "Port": c.service.Port, "Tags": tags, "Meta": meta},
		"Check":   object{"CheckID": "service:" + id, "Name": "Service '" + service + "' check", "ServiceID": id, "Status": consul.HealthPassing},
	}, nil, new(consul.WriteOptions).WithContext(c.life))
	return err
}
