package controlplane

import (
	"sync"

	"github.com/yurt-sandbox/yurt/api"
)

// The gateway limits connections too, but only after any wake. These also leave
// some for tokens and keys however many strangers come to a public port.
const maxVisits, maxStrangers = api.MaxPortConnections, api.MaxPortConnections / 4 * 3

// crowd counts this replica's visits to each sandbox.
type crowd struct {
	mu     sync.Mutex
	visits map[string]int
}

func (c *crowd) join(sandbox string, limit int) (leave func(), _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.visits[sandbox] >= limit {
		return nil, api.Problemf(api.CodeRateLimited, "the sandbox's ports have %d requests open; try again shortly", c.visits[sandbox])
	}
	if c.visits == nil {
		c.visits = map[string]int{}
	}
	c.visits[sandbox]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.visits[sandbox]--; c.visits[sandbox] == 0 {
			delete(c.visits, sandbox)
		}
	}, nil
}
