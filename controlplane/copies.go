package controlplane

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
)

// copies remembers which hosts were last seen with which snapshots, so that a deletion
// leads to those alone.
type copies struct {
	mu         sync.Mutex
	byHost     map[string][]string
	bySnapshot map[string]map[string]bool
}

func (c *copies) set(host string, snapshots []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byHost == nil {
		c.byHost, c.bySnapshot = map[string][]string{}, map[string]map[string]bool{}
	}
	for _, id := range c.byHost[host] {
		if delete(c.bySnapshot[id], host); len(c.bySnapshot[id]) == 0 {
			delete(c.bySnapshot, id)
		}
	}
	if c.byHost[host] = snapshots; len(snapshots) == 0 {
		delete(c.byHost, host)
	}
	for _, id := range snapshots {
		if c.bySnapshot[id] == nil {
			c.bySnapshot[id] = map[string]bool{}
		}
		c.bySnapshot[id][host] = true
	}
}

func (c *copies) holders(snapshots []string) (hosts []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range snapshots {
		hosts = slices.AppendSeq(hosts, maps.Keys(c.bySnapshot[id]))
	}
	return hosts
}

// compareCache drops a host's copies of snapshots that are gone. A row comes before
// its files, so one that is missing has been deleted.
func (p *patrol) compareCache(ctx context.Context, host string) error {
	ids, err := p.fleet.Slots(host).Snapshots(ctx)
	if err != nil {
		return err
	}
	// Before the record is read, so that a deletion either shows there or finds the host here.
	if p.copies.set(host, ids); len(ids) == 0 {
		return nil
	}
	ids, err = p.store.UnknownSnapshots(ctx, ids)
	for _, id := range ids {
		err = errors.Join(err, p.fleet.Slots(host).DropSnapshot(ctx, id))
	}
	return err
}
