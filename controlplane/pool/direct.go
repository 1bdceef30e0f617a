package pool

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
)

const (
	rereadInterval = 500 * time.Millisecond
	// jobsPatience is well over the time for which a driver keeps a caller waiting for news.
	jobsPatience = 20 * time.Second
)

// directScheduler has one machine start slots for as long as it has the memory.
type directScheduler struct {
	host hostapi.Admitter
	file string
	log  *slog.Logger
	jobs atomic.Pointer[hostapi.Jobs]
}

// Direct returns the Catalog of direct mode. The file has JSON, which maps each pool's name to
// its Definition, and may be replaced at any time.
func Direct(host hostapi.Admitter, file string, log *slog.Logger) (*Catalog, error) {
	d := &directScheduler{host: host, file: file, log: log}
	d.jobs.Store(&hostapi.Jobs{})
	_, err := d.read()
	return &Catalog{scheduler: d}, err
}

func (d *directScheduler) read() (definitions map[string]Definition, err error) {
	err = strictjson.ReadFile(d.file, &definitions)
	return definitions, err
}

// watch tells of no job, since the fleet's own watch wakes the refiller for each change of a slot.
func (d *directScheduler) watch(ctx context.Context, publish func([]Pool)) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { d.followJobs(ctx) })
	var last map[string]Definition
	for failing := false; ctx.Err() == nil; beacon.Sleep(ctx, rereadInterval) {
		definitions, err := d.read()
		if err != nil && !failing {
			d.log.Warn("cannot read the pools; using the last", "error", err)
		}
		if failing = err != nil; failing || last != nil && maps.Equal(definitions, last) {
			continue
		}
		var pools []Pool
		for _, name := range slices.Sorted(maps.Keys(definitions)) {
			pools = append(pools, definitions[name].Pool(name))
		}
		last = definitions
		publish(pools)
	}
}

func (d *directScheduler) followJobs(ctx context.Context) {
	for ctx.Err() == nil {
		query, cancel := context.WithTimeout(ctx, jobsPatience)
		jobs, _ := d.host.Jobs(query, d.jobs.Load().Version)
		cancel()
		// After a failure nothing is known, so the refiller asks for itself and reports the cause.
		d.jobs.Store(&jobs)
		beacon.Sleep(ctx, watchInterval)
	}
}

func (d *directScheduler) submit(ctx context.Context, pool Pool, awaited bool) (string, error) {
	size := pool.Shape.Resources
	order := hostapi.SlotOrder{Job: strings.ToLower(rand.Text()[:16]), Awaited: awaited, Config: task.Config{
		Pool: pool.Name, Hypervisor: pool.Shape.Hypervisor, VCPUs: size.VCPUs, MemoryMB: size.MemoryMB, DiskMB: size.DiskMB,
	}}
	if order.Config.Empty = strings.HasPrefix(pool.Name, emptyPrefix); !order.Config.Empty {
		order.Config.Template = pool.Shape.Template
	}
	admission, err := d.host.Admit(ctx, order)
	if err != nil {
		// Its text has the stack's addresses and paths, which are not for callers.
		return "", fmt.Errorf("%w: %w", api.Problemf(api.CodeUnavailable, "the host's service or its driver is not answering"), err)
	}
	if admission.ShortMB > 0 {
		return "", &shortage{mb: admission.ShortMB, problem: api.Problemf(api.CodeNoCapacity,
			"the machine's memory is full: sandboxes and warm slots hold %d of its %d MiB, and one more needs %d",
			admission.UsedMB, admission.LimitMB, pool.Shape.ReservedMB())}
	}
	return order.Job, nil
}

func (d *directScheduler) status(id string) string {
	if job, known := d.jobs.Load().ByID[id]; known && !job.Ended {
		return "running"
	}
	return ""
}

func (d *directScheduler) inspect(ctx context.Context, id string) (fate, error) {
	jobs, err := d.host.Jobs(ctx, 0)
	job, known := jobs.ByID[id]
	return fate{over: !known || job.Ended, problem: job.Failure}, err
}

func (d *directScheduler) remove(ctx context.Context, job string) (bool, error) {
	err := d.host.Dismiss(ctx, job)
	return err == nil, err
}

func (d *directScheduler) takeUnchecked() []string {
	return slices.Collect(maps.Keys(d.jobs.Load().ByID))
}
