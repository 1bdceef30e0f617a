package controlplane

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
)

const (
	purgeRetry = 10 * time.Second
	// collectEvery finds what killed uploads left, which no purge announces.
	collectEvery = 8 * time.Hour
	// restFactor keeps a pass whose cost grows with the store to a small share of the time.
	restFactor = 20
	// restPerSnapshot does that for the search for snapshots that nothing refers to.
	restPerSnapshot = 2 * time.Millisecond
)

// sweeper deletes stored snapshots that nothing refers to, and then their data.
type sweeper struct {
	*Service
	nextSearch time.Time
	// stores maps a host's name to its *collection, and "" to that of the shared store.
	stores sync.Map
}

type collection struct {
	mu sync.Mutex
	// owed is two after a purge, since an upload in flight can hide garbage from the first.
	owed         int
	ended, rests time.Time
}

func (c *collection) due() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().After(c.rests) && (c.owed > 0 || time.Since(c.ended) > collectEvery)
}

func storeOf(host fleet.Host) string {
	if host.SharedStore {
		return ""
	}
	return host.Name
}

func (s *sweeper) collectionOf(host fleet.Host) *collection {
	c, _ := s.stores.LoadOrStore(storeOf(host), &collection{})
	return c.(*collection)
}

func (s *sweeper) sweep(ctx context.Context) (err error) {
	if time.Now().After(s.nextSearch) {
		var searched int
		searched, err = s.store.DoomUnreferenced(ctx, s.retention.Deleted)
		s.nextSearch = time.Now().Add(min(time.Duration(searched)*restPerSnapshot, sweepEvery))
	}
	hosts := slices.DeleteFunc(slices.Clone(s.fleet.Hosts()), func(host fleet.Host) bool { return !host.Healthy })
	if len(hosts) == 0 {
		return err
	}
	err = errors.Join(err, s.purgeDoomed(ctx, hosts))
	for _, host := range hosts {
		if c := s.collectionOf(host); c.due() {
			s.inBackground(c, func() { s.collect(host.Name, c) })
		}
		if s.fleet.Roster().SharedStore {
			break
		}
	}
	return err
}

func (s *sweeper) purgeDoomed(ctx context.Context, hosts []fleet.Host) error {
	due, err := s.store.DueForPurge(ctx, purgeRetry)
	var purges errgroup.Group
	purges.SetLimit(hostsAtOnce)
	for _, doomed := range due {
		// The host that stored it comes first, since it knows of an upload in flight.
		i := slices.IndexFunc(hosts, func(host fleet.Host) bool { return host.Name == doomed.Host })
		if i < 0 {
			i = slices.IndexFunc(hosts, func(host fleet.Host) bool { return s.canRead(host, doomed.Host) })
		}
		if i < 0 {
			continue
		}
		purges.Go(func() error {
			if err := s.fleet.Archive(hosts[i].Name).Purge(ctx, hostapi.Transfer{Snapshot: doomed.ID, Project: int64(doomed.Project)}); err != nil {
				return err
			}
			c := s.collectionOf(hosts[i])
			c.mu.Lock()
			c.owed = 2
			c.mu.Unlock()
			return s.store.MarkPurged(ctx, doomed, transferTimeout)
		})
	}
	return errors.Join(err, purges.Wait())
}

func (s *sweeper) collect(host string, c *collection) {
	began := time.Now()
	c.mu.Lock()
	c.owed = max(0, c.owed-1)
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(s.life, transferTimeout)
	defer cancel()
	err := s.fleet.Archive(host).Collect(ctx)
	if err != nil && s.life.Err() == nil {
		s.log.Warn("cannot collect a store's garbage; retrying", "host", host, "error", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended = time.Now(); err != nil {
		c.owed = max(1, c.owed)
	}
	c.rests = c.ended.Add(min(max(restFactor*time.Since(began), purgeRetry), collectEvery))
}
