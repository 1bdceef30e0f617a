// Package fleet knows the hosts from what they publish to Consul, and calls them.
package fleet

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

const retryInterval = 500 * time.Millisecond

// Host is one machine that runs VMs.
type Host struct {
	Name      string
	Healthy   bool
	MemoryMB  int
	Templates []string
	// Class is a digest of the snapshots' class that it can restore.
	Class            string
	SharedStore      bool
	address, gateway string
}

// Capacity is one host's share of one pool.
type Capacity struct {
	Host           string
	Warm, Starting int
}

// Fleet holds the last that Consul said, so that it works on while Consul is down.
type Fleet struct {
	// Changed flashes when a host or its capacity does.
	Changed beacon.Beacon

	consul   *consul.Client
	identity mtls.Dir
	log      *slog.Logger
	clients  sync.Map

	mu    sync.RWMutex
	hosts map[string]Host
	pools map[string][]Capacity
}

// New returns a Fleet that is empty until Watch fills it.
func New(client *consul.Client, identity mtls.Dir, log *slog.Logger) *Fleet {
	return &Fleet{consul: client, identity: identity, log: log}
}

// Watch follows Consul by blocking query until ctx ends.
func (f *Fleet) Watch(ctx context.Context) {
	var watchers sync.WaitGroup
	watchers.Go(func() { f.watch(ctx, hostapi.HostService, f.setHosts) })
	watchers.Go(func() { f.watch(ctx, hostapi.PoolService, f.setPools) })
	watchers.Wait()
}

func (f *Fleet) watch(ctx context.Context, service string, set func([]*consul.ServiceEntry)) {
	var index uint64
	failing := false
	for ctx.Err() == nil {
		entries, meta, err := f.consul.Health().Service(service, "", false, (&consul.QueryOptions{WaitIndex: index}).WithContext(ctx))
		if err != nil {
			if !failing && ctx.Err() == nil {
				f.log.Warn("cannot watch Consul; using what it last said", "service", service, "error", err)
			}
			index, failing = 0, true
			beacon.Sleep(ctx, retryInterval)
			continue
		}
		index, failing = max(meta.LastIndex, 1), false
		f.mu.Lock()
		set(entries)
		f.mu.Unlock()
		f.Changed.Flash()
	}
}

func (f *Fleet) setHosts(entries []*consul.ServiceEntry) {
	f.hosts = map[string]Host{}
	for _, entry := range entries {
		meta := entry.Service.Meta
		host := Host{
			Name:        meta[hostapi.MetaHost],
			Healthy:     entry.Checks.AggregatedStatus() == consul.HealthPassing,
			MemoryMB:    number(meta[hostapi.MetaMemoryMB]),
			Class:       meta[hostapi.MetaClass],
			SharedStore: meta[hostapi.MetaSharedStore] == "true",
			address:     net.JoinHostPort(entry.Service.Address, strconv.Itoa(entry.Service.Port)),
			gateway:     meta[hostapi.MetaGateway],
		}
		for _, tag := range entry.Service.Tags {
			if template, ok := strings.CutPrefix(tag, hostapi.TemplateTag); ok {
				host.Templates = append(host.Templates, template)
			}
		}
		f.hosts[host.Name] = host
	}
}

func (f *Fleet) setPools(entries []*consul.ServiceEntry) {
	f.pools = map[string][]Capacity{}
	for _, entry := range entries {
		if meta := entry.Service.Meta; entry.Checks.AggregatedStatus() == consul.HealthPassing {
			f.pools[meta[hostapi.MetaPool]] = append(f.pools[meta[hostapi.MetaPool]], Capacity{
				Host:     meta[hostapi.MetaHost],
				Warm:     number(meta[hostapi.MetaWarm]),
				Starting: number(meta[hostapi.MetaStarting]),
			})
		}
	}
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// Loaded reports whether Consul has answered at all.
func (f *Fleet) Loaded() bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.hosts != nil && f.pools != nil
}

// Hosts lists every host, healthy or not.
func (f *Fleet) Hosts() []Host {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return slices.Collect(maps.Values(f.hosts))
}

// Host finds one, healthy or not.
func (f *Fleet) Host(name string) (Host, bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	host, known := f.hosts[name]
	return host, known
}

// Capacity lists the healthy hosts of a pool, warmest first. Equals come in random
// order, so that replicas do not all pick the same one.
func (f *Fleet) Capacity(pool string) []Capacity {
	f.mu.RLock()
	shares := slices.Clone(f.pools[pool])
	f.mu.RUnlock()
	rand.Shuffle(len(shares), func(i, j int) { shares[i], shares[j] = shares[j], shares[i] })
	slices.SortStableFunc(shares, func(a, b Capacity) int { return cmp.Compare(b.Warm, a.Warm) })
	return shares
}

// Total adds up a pool over its hosts.
func (f *Fleet) Total(pool string) (total Capacity) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, share := range f.pools[pool] {
		total.Warm += share.Warm
		total.Starting += share.Starting
	}
	return total
}
