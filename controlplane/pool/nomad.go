package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// nomadScheduler holds the last that Nomad said of its jobs.
type nomadScheduler struct {
	nomad     *nomad.Client
	nodePool  string
	log       *slog.Logger
	listEvery time.Duration
	// announce is watch's alone.
	announce func([]Pool)
	// parsed has each job that may be a pool, and saves fetching it again until it changes. It is watch's alone.
	parsed map[string]parsedJob

	mu sync.Mutex
	// slots maps each slot's job to its status. Those in unchecked have been seen since takeUnchecked.
	slots     map[string]string
	unchecked map[string]bool
}

type parsedJob struct {
	index uint64
	// pool is nil if the job is not one.
	pool *Pool
}

// InNomad returns a Catalog of Nomad's jobs, which is empty until Watch fills it. Slots that
// have a job of their own go to nodePool.
func InNomad(client *nomad.Client, nodePool string, log *slog.Logger) *Catalog {
	return &Catalog{scheduler: &nomadScheduler{
		nomad: client, nodePool: nodePool, log: log, listEvery: listEvery,
		parsed: map[string]parsedJob{}, slots: map[string]string{}, unchecked: map[string]bool{},
	}}
}

// status is "" for a job that is not a known slot's.
func (c *nomadScheduler) status(job string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.slots[job]
}

// takeUnchecked lists the slots' jobs that have been seen since it was last called. Each listing sees them all.
func (c *nomadScheduler) takeUnchecked() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	jobs := slices.Collect(maps.Keys(c.unchecked))
	c.unchecked = map[string]bool{}
	return jobs
}

// list replaces all that is known, and returns how many jobs there are.
func (c *nomadScheduler) list(ctx context.Context) (int, error) {
	jobs, _, err := c.nomad.Jobs().ListOptions(&nomad.JobListOptions{Fields: &nomad.JobListFields{Meta: true}}, query(ctx))
	if err != nil {
		return 0, err
	}
	present := make(map[string]bool, len(jobs))
	for _, job := range jobs {
		present[job.ID] = true
		if err := c.note(ctx, job); err != nil {
			return 0, err
		}
	}
	c.mu.Lock()
	known := slices.AppendSeq(slices.Collect(maps.Keys(c.slots)), maps.Keys(c.parsed))
	c.mu.Unlock()
	for _, id := range known {
		if !present[id] {
			c.forget(id)
		}
	}
	c.publish()
	return len(jobs), nil
}

// fetch forgets a job that has gone, and then returns neither it nor an error.
func (c *nomadScheduler) fetch(ctx context.Context, id string) (*nomad.Job, error) {
	job, _, err := c.nomad.Jobs().Info(id, query(ctx))
	if isNotFound(err) {
		c.forget(id)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	job.Canonicalize()
	return job, nil
}

// lookUp brings one job up to date.
func (c *nomadScheduler) lookUp(ctx context.Context, id string) error {
	job, err := c.fetch(ctx, id)
	if job == nil {
		return err
	}
	return c.note(ctx, &nomad.JobListStub{
		ID: id, ParentID: *job.ParentID, Meta: job.Meta, Status: *job.Status, Stop: *job.Stop,
		ParameterizedJob: job.IsParameterized(), JobModifyIndex: *job.JobModifyIndex,
	})
}

func (c *nomadScheduler) note(ctx context.Context, job *nomad.JobListStub) error {
	_, marked := job.Meta[warmKey]
	switch {
	case marked && job.ParentID != "", strings.HasPrefix(job.ID, oneOffPrefix):
		c.mu.Lock()
		defer c.mu.Unlock()
		c.slots[job.ID], c.unchecked[job.ID] = job.Status, true
	case job.ParentID != "" || job.Stop || !marked && !job.ParameterizedJob:
		c.forget(job.ID)
	case c.parsed[job.ID].index != job.JobModifyIndex:
		return c.parsePool(ctx, job.ID)
	}
	return nil
}

func (c *nomadScheduler) forget(id string) {
	delete(c.parsed, id)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.slots, id)
	delete(c.unchecked, id)
}

func (c *nomadScheduler) parsePool(ctx context.Context, id string) error {
	job, err := c.fetch(ctx, id)
	if job == nil {
		return err
	}
	parsed := parsedJob{index: *job.JobModifyIndex}
	if pool, isPool := parse(job); isPool {
		if parsed.pool = &pool; pool.Invalid != nil {
			c.log.Error("a pool's job is invalid", "job", id, "error", pool.Invalid)
		}
	}
	c.parsed[id] = parsed
	return nil
}

func (c *nomadScheduler) publish() {
	var pools []Pool
	for _, job := range c.parsed {
		if job.pool != nil {
			pools = append(pools, *job.pool)
		}
	}
	slices.SortFunc(pools, func(a, b Pool) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Revision, b.Revision)) })
	for i := 1; i < len(pools); i++ {
		if first, second := pools[i-1], &pools[i]; first.Name == second.Name {
			second.Invalid = fmt.Errorf("job %q already defines a pool of this name", first.Job)
		}
	}
	c.announce(pools)
}

func query(ctx context.Context) *nomad.QueryOptions { return new(nomad.QueryOptions).WithContext(ctx) }

func write(ctx context.Context) *nomad.WriteOptions { return new(nomad.WriteOptions).WithContext(ctx) }

func isNotFound(err error) bool {
	response, ok := errors.AsType[nomad.UnexpectedResponseError](err)
	return ok && response.StatusCode() == http.StatusNotFound
}
