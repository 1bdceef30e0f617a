package fleet

import "github.com/yurt-sandbox/yurt/api/hostapi"

// Claimed counts the slots that sandboxes hold, by pool and then by host. Unlike Capacity,
// it also has the hosts that take no more.
func (f *Fleet) Claimed() map[string]map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	pools := map[string]map[string]int{}
	for _, listing := range f.shares {
		pool, claimed := listing.Meta[hostapi.MetaPool], number(listing.Meta[hostapi.MetaClaimed])
		if listing.Health == hostapi.Sick || claimed == 0 {
			continue
		}
		if pools[pool] == nil {
			pools[pool] = map[string]int{}
		}
		pools[pool][listing.Meta[hostapi.MetaHost]] = claimed
	}
	return pools
}
