// Package fleet knows the hosts from what they publish to Consul, and calls them.
package fleet

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

const (
	retryInterval = 500 * time.Millisecond
	// restPerEntry keeps a watch to the same share of a core in any fleet, since
	// Consul answers each change with every entry.
	restPerEntry = 2 * time.Millisecond
)

// Fleet holds the last that Consul said, so that it works on while Consul is down.
type Fleet struct {
	// Changed flashes when a host or its capacity does.
	Changed beacon.Beacon

	consul   *consul.Client
	identity mtls.Dir
	log      *slog.Logger
	clients  sync.Map

	roster atomic.Pointer[Roster]
	pools  atomic.Pointer[spreads]
}

// New returns a Fleet that is empty until Watch fills it.
func New(client *consul.Client, identity mtls.Dir, log *slog.Logger) *Fleet {
	return &Fleet{consul: client, identity: identity, log: log}
}

// Watch follows Consul by blocking query until ctx ends.
func (f *Fleet) Watch(ctx context.Context) {
	var watchers sync.WaitGroup
	watchers.Go(func() {
		f.watch(ctx, hostapi.HostService, func(entries []*consul.ServiceEntry) { f.roster.Store(newRoster(entries)) })
	})
	watchers.Go(func() {
		f.watch(ctx, hostapi.PoolService, func(entries []*consul.ServiceEntry) { f.pools.Store(newSpreads(entries)) })
	})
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
		set(entries)
		f.Changed.Flash()
		beacon.Sleep(ctx, time.Duration(len(entries))*restPerEntry)
	}
}

// Loaded reports whether Consul has answered at all.
func (f *Fleet) Loaded() bool { return f.roster.Load() != nil && f.pools.Load() != nil }

// EachHost runs work for each host until ctx ends. Its context ends when the host leaves, and
// it is run anew when Consul says anything else of the host, such as that it is well again.
func (f *Fleet) EachHost(ctx context.Context, work func(context.Context, Host)) {
	var workers sync.WaitGroup
	defer workers.Wait()
	running := map[Host]context.CancelFunc{}
	for seen := new(Roster); ctx.Err() == nil; {
		changed := f.Changed.Next()
		if roster := f.Roster(); roster != seen {
			seen = roster
			for host, stop := range running {
				if roster.byName[host.Name] != host {
					stop()
					delete(running, host)
				}
			}
			for _, host := range roster.Hosts {
				if running[host] == nil {
					life, stop := context.WithCancel(ctx)
					running[host] = stop
					workers.Go(func() { work(life, host) })
				}
			}
		}
		beacon.Wait(ctx, changed, time.Hour)
	}
}
