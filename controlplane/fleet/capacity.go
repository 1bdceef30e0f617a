package fleet

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// Capacity is one host's share of one pool.
type Capacity struct {
	Host           string
	Warm, Starting int
}

// spread is how one pool lies over the open hosts.
type spread struct {
	// shares is warmest first. Equals are in random order, so that replicas do not all pick the same one.
	shares    []Capacity
	total     Capacity
	warmHosts int
	turn      atomic.Uint64
}

type spreads map[string]*spread

func newSpreads(listings []hostapi.Listing, roster *Roster) *spreads {
	rand.Shuffle(len(listings), func(i, j int) { listings[i], listings[j] = listings[j], listings[i] })
	pools := spreads{}
	for _, listing := range listings {
		meta := listing.Meta
		if listing.Health == hostapi.Sick || !roster.byName[meta[hostapi.MetaHost]].Open() {
			continue
		}
		share := Capacity{Host: meta[hostapi.MetaHost], Warm: number(meta[hostapi.MetaWarm]), Starting: number(meta[hostapi.MetaStarting])}
		pool := pools[meta[hostapi.MetaPool]]
		if pool == nil {
			pool = &spread{}
			pools[meta[hostapi.MetaPool]] = pool
		}
		pool.shares = append(pool.shares, share)
		pool.total.Warm += share.Warm
		pool.total.Starting += share.Starting
		if share.Warm > 0 {
			pool.warmHosts++
		}
	}
	for _, pool := range pools {
		slices.SortStableFunc(pool.shares, func(a, b Capacity) int { return cmp.Compare(b.Warm, a.Warm) })
	}
	return &pools
}

func (f *Fleet) spread(pool string) *spread {
	if pools := f.pools.Load(); pools != nil && (*pools)[pool] != nil {
		return (*pools)[pool]
	}
	return &spread{}
}

// Capacity lists the open hosts of a pool, warmest first. The caller must not change it.
func (f *Fleet) Capacity(pool string) []Capacity { return f.spread(pool).shares }

// Total adds up a pool over its hosts.
func (f *Fleet) Total(pool string) Capacity { return f.spread(pool).total }

// Pick gives up to count of a pool's hosts to ask for a slot: those with a warm one, if any
// has. They take turns from the warmest, so that a burst does not empty one host before
// Consul can tell of it.
func (f *Fleet) Pick(pool string, count int) (picked []Capacity) {
	spread := f.spread(pool)
	choices := uint64(cmp.Or(spread.warmHosts, len(spread.shares)))
	taken := min(uint64(count), choices)
	first := spread.turn.Add(taken) - taken
	for i := range taken {
		picked = append(picked, spread.shares[(first+i)%choices])
	}
	return picked
}

// Candidates gives hosts that may have a warm slot: up to count that are said to, and as
// many of those that nothing is being heard of.
func (f *Fleet) Candidates(pool string, count int) (hosts []string) {
	for _, share := range f.Pick(pool, count) {
		if share.Warm > 0 {
			hosts = append(hosts, share.Host)
		}
	}
	unheard := f.Roster().unheard
	first := rand.N(len(unheard) + 1)
	for i := range min(count, len(unheard)) {
		if host := unheard[(first+i)%len(unheard)]; !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}
