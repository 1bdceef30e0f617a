// Package fleet knows the hosts, from what they publish and what the record keeps of that, and calls them.
package fleet

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

// Fleet works on while its directory is down.
type Fleet struct {
	// Changed flashes when a host or its capacity does.
	Changed beacon.Beacon

	directory Directory
	identity  mtls.Dir
	clients   sync.Map
	lines     lines

	mu     sync.Mutex
	heard  hearsay
	shares []hostapi.Listing

	roster atomic.Pointer[Roster]
	pools  atomic.Pointer[spreads]
	loaded atomic.Bool
}

// hearsay is all that has been said of the hosts. Each map is by name, and nil until it has been said.
type hearsay struct {
	listed, recorded map[string]hostapi.Listing
	// blind is set while the directory does not answer.
	blind                  bool
	lost, silent, draining map[string]bool
}

// New returns a Fleet that is empty until Watch fills it.
func New(directory Directory, identity mtls.Dir) *Fleet {
	return &Fleet{directory: directory, identity: identity}
}

// Watch follows the directory until ctx ends.
func (f *Fleet) Watch(ctx context.Context) {
	var watchers sync.WaitGroup
	watchers.Go(func() {
		f.directory.Watch(ctx, hostapi.HostService, f.setListed, func() { f.hear(func(h *hearsay) { h.blind = true }) })
	})
	watchers.Go(func() { f.directory.Watch(ctx, hostapi.PoolService, f.setShares, func() {}) })
	watchers.Wait()
}

func (f *Fleet) setListed(listings []hostapi.Listing) {
	listed := map[string]hostapi.Listing{}
	for _, listing := range listings {
		// A machine that was replaced under the same name stays listed for a while.
		if name := listing.Meta[hostapi.MetaHost]; listed[name].Health != hostapi.Well {
			listed[name] = listing
		}
	}
	f.hear(func(h *hearsay) { h.listed, h.blind = listed, false })
}

func (f *Fleet) setShares(listings []hostapi.Listing) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.shares = append([]hostapi.Listing{}, listings...)
	f.publish()
}

// SetRecorded gives the hosts as the record has them, which stands in for the directory.
func (f *Fleet) SetRecorded(recorded map[string]hostapi.Listing, lost map[string]bool) {
	f.hear(func(h *hearsay) { h.recorded, h.lost = recorded, lost })
	f.lines.cut(lost)
}

// SetSilent names the hosts whose gateways have stopped answering this replica.
func (f *Fleet) SetSilent(silent map[string]bool) {
	f.mu.Lock()
	same := maps.Equal(silent, f.heard.silent)
	if f.mu.Unlock(); !same {
		f.hear(func(h *hearsay) { h.silent = silent })
	}
}

// SetDraining names the hosts that are to take no more sandboxes.
func (f *Fleet) SetDraining(draining map[string]bool) {
	f.hear(func(h *hearsay) { h.draining = draining })
}

func (f *Fleet) hear(change func(*hearsay)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.heard
	if change(&f.heard); !reflect.DeepEqual(before, f.heard) {
		f.roster.Store(newRoster(f.heard))
		f.publish()
	}
}

func (f *Fleet) publish() {
	f.pools.Store(newSpreads(f.shares, f.Roster()))
	if f.heard.listed != nil && f.shares != nil || f.heard.blind && len(f.heard.recorded) > 0 {
		f.loaded.Store(true)
	}
	f.Changed.Flash()
}

// Loaded reports whether anything is known of the hosts.
func (f *Fleet) Loaded() bool { return f.loaded.Load() }

// InTouch reports whether the directory is answering.
func (f *Fleet) InTouch() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.heard.listed != nil && !f.heard.blind
}

// EachHost runs work for each host until ctx ends. Its context ends when the host leaves, and
// it is run anew when anything else is said of the host, such as that it is well again.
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
