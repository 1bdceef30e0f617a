package pool

import (
	"context"
	"sync/atomic"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// scheduler knows the pools, and runs each slot as a job.
type scheduler interface {
	// watch calls publish with the pools, by name, whenever they or any job may have changed.
	watch(ctx context.Context, publish func([]Pool))
	// submit asks for one more slot, and returns its job's id. One for which there is no room is either
	// kept pending, or refused with a *shortage. Any other error has an *api.Problem, for callers to see.
	submit(ctx context.Context, pool Pool, awaited bool) (string, error)
	// status is the last that watch has heard: "pending", "running" or anything else.
	status(job string) string
	// inspect asks afresh.
	inspect(ctx context.Context, job string) (fate, error)
	// remove takes one step towards a job's removal, and reports whether it is gone.
	remove(ctx context.Context, job string) (bool, error)
	// takeUnchecked lists slots' jobs that may have no record. It comes to each in time.
	takeUnchecked() []string
}

// fate is what became of a slot's job.
type fate struct {
	// over means that the job will never be a slot, or is one no longer.
	over bool
	// problem is why it failed to start, or why it cannot be placed.
	problem *api.Problem
}

// Catalog holds the last that a scheduler said of the pools.
type Catalog struct {
	// Changed flashes when any job does.
	Changed beacon.Beacon

	scheduler scheduler
	pools     atomic.Pointer[[]Pool]
}

// Watch follows the scheduler until ctx ends.
func (c *Catalog) Watch(ctx context.Context) {
	c.scheduler.watch(ctx, func(pools []Pool) {
		c.pools.Store(&pools)
		c.Changed.Flash()
	})
}

// Loaded reports whether the scheduler has answered at all.
func (c *Catalog) Loaded() bool { return c.pools.Load() != nil }

// Pools lists the pools by name, invalid ones included. The caller must not change it.
func (c *Catalog) Pools() []Pool {
	if pools := c.pools.Load(); pools != nil {
		return *pools
	}
	return nil
}

// Get finds a pool.
func (c *Catalog) Get(name string) (Pool, bool) {
	for _, pool := range c.Pools() {
		if pool.Name == name {
			return pool, true
		}
	}
	return Pool{}, false
}
