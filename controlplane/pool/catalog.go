package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// Every slot's job wakes the blocking query, so its rate is held down.
const watchInterval = 150 * time.Millisecond

// Catalog holds the last that Nomad said of its jobs.
type Catalog struct {
	// Changed flashes when any job does.
	Changed beacon.Beacon

	nomad *nomad.Client
	log   *slog.Logger
	view  atomic.Pointer[view]
}

type view struct {
	pools []Pool
	// slots maps each slot's job to its status.
	slots map[string]string
	// parsed saves fetching a job again until it changes.
	parsed map[jobVersion]*Pool
}

type jobVersion struct {
	id    string
	index uint64
}

// NewCatalog returns a Catalog that is empty until Watch fills it.
func NewCatalog(client *nomad.Client, log *slog.Logger) *Catalog {
	return &Catalog{nomad: client, log: log}
}

// Loaded reports whether Nomad has answered at all.
func (c *Catalog) Loaded() bool { return c.view.Load() != nil }

// Pools lists the pools by name, invalid ones included. The caller must not change it.
func (c *Catalog) Pools() []Pool { return c.current().pools }

// Get finds a pool.
func (c *Catalog) Get(name string) (Pool, bool) {
	for _, pool := range c.Pools() {
		if pool.Name == name {
			return pool, true
		}
	}
	return Pool{}, false
}

func (c *Catalog) current() *view { return cmp.Or(c.view.Load(), &view{}) }

// Watch follows Nomad by blocking query until ctx ends.
func (c *Catalog) Watch(ctx context.Context) {
	var index uint64
	var err error
	for {
		failing := err != nil
		if index, err = c.refresh(ctx, index); err != nil && !failing && ctx.Err() == nil {
			c.log.Warn("cannot watch Nomad; using what it last said", "error", err)
		}
		if !beacon.Sleep(ctx, watchInterval) {
			return
		}
	}
}

func (c *Catalog) refresh(ctx context.Context, index uint64) (uint64, error) {
	jobs, meta, err := c.nomad.Jobs().ListOptions(&nomad.JobListOptions{Fields: &nomad.JobListFields{Meta: true}},
		(&nomad.QueryOptions{WaitIndex: index}).WithContext(ctx))
	if err != nil {
		return 0, err
	}
	next := &view{slots: map[string]string{}, parsed: map[jobVersion]*Pool{}}
	for _, job := range jobs {
		_, marked := job.Meta[warmKey]
		switch {
		case marked && job.ParentID != "", strings.HasPrefix(job.ID, oneOffPrefix):
			next.slots[job.ID] = job.Status
		case job.ParentID == "" && !job.Stop && (marked || job.ParameterizedJob):
			if err := c.addPool(ctx, next, jobVersion{job.ID, job.JobModifyIndex}); err != nil {
				return 0, err
			}
		}
	}
	slices.SortStableFunc(next.pools, func(a, b Pool) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Revision, b.Revision)) })
	for i := 1; i < len(next.pools); i++ {
		if first, second := next.pools[i-1], &next.pools[i]; first.Name == second.Name {
			second.Invalid = fmt.Errorf("job %q already defines a pool of this name", first.Job)
		}
	}
	c.view.Store(next)
	c.Changed.Flash()
	return meta.LastIndex, nil
}

func (c *Catalog) addPool(ctx context.Context, next *view, version jobVersion) error {
	pool, known := c.current().parsed[version]
	if !known {
		job, _, err := c.nomad.Jobs().Info(version.id, query(ctx))
		if isNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		job.Canonicalize()
		if parsed, isPool := parse(job); isPool {
			if pool = &parsed; pool.Invalid != nil {
				c.log.Error("a pool's job is invalid", "job", version.id, "error", pool.Invalid)
			}
		}
	}
	if next.parsed[version] = pool; pool != nil {
		next.pools = append(next.pools, *pool)
	}
	return nil
}

func query(ctx context.Context) *nomad.QueryOptions { return new(nomad.QueryOptions).WithContext(ctx) }

func write(ctx context.Context) *nomad.WriteOptions { return new(nomad.WriteOptions).WithContext(ctx) }

func isNotFound(err error) bool {
	response, ok := errors.AsType[nomad.UnexpectedResponseError](err)
	return ok && response.StatusCode() == http.StatusNotFound
}
