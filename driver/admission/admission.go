// Package admission starts slots until a machine's memory is spoken for. It keeps no record:
// what is in use is added up from the slots, which the manager recovers after a restart.
package admission

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"sync"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/slot"
)

// A job's id is also its slot's, and so names a folder and a cgroup.
var jobPattern = regexp.MustCompile(`^[a-z0-9]{16}$`)

// Gate implements hostapi.Admitter.
type Gate struct {
	Manager *slot.Manager
	LimitMB int
	// Owner is each slot's OwnerDir.
	Owner string
	Log   *slog.Logger

	mu sync.Mutex
	// starts has those under way, and those that failed until they are dismissed.
	starts map[string]*start
}

type start struct {
	reservedMB int
	cancel     context.CancelFunc
	done       chan struct{}
	failure    *api.Problem
}

// Admit implements hostapi.Admitter.
func (g *Gate) Admit(_ context.Context, order hostapi.SlotOrder) (hostapi.Admission, error) {
	shape, err := order.Config.SizedShape()
	if err == nil && (order.Config.Pool == "" || !jobPattern.MatchString(order.Job)) {
		err = errors.New("a slot needs a pool, and a job of 16 lowercase letters and digits")
	}
	if err != nil {
		return hostapi.Admission{}, api.Problemf(api.CodeInvalidRequest, "%v", err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	jobs := g.survey()
	admission := hostapi.Admission{Memory: jobs.Memory}
	if _, repeated := jobs.ByID[order.Job]; repeated {
		return admission, nil
	}
	if admission.ShortMB = max(0, jobs.UsedMB+shape.ReservedMB()-g.LimitMB); admission.ShortMB == 0 {
		_, own := shape.Own()
		g.begin(slot.Spec{
			ID: order.Job, Job: order.Job, Shape: shape, Pool: order.Config.Pool, Empty: order.Config.Empty || own, Awaited: order.Awaited, OwnerDir: g.Owner,
		})
	}
	return admission, nil
}

// begin needs the lock.
func (g *Gate) begin(spec slot.Spec) {
	ctx, cancel := context.WithCancel(context.Background())
	s := &start{reservedMB: spec.Shape.ReservedMB(), cancel: cancel, done: make(chan struct{})}
	if g.starts == nil {
		g.starts = map[string]*start{}
	}
	g.starts[spec.Job] = s
	go func() {
		defer close(s.done)
		defer cancel()
		_, err := g.Manager.Start(ctx, spec, func(step string) { g.Log.Info(step, "pool", spec.Pool) })
		g.mu.Lock()
		defer g.mu.Unlock()
		if err == nil || ctx.Err() != nil {
			delete(g.starts, spec.Job)
			return
		}
		g.Log.Warn("a slot did not start", "pool", spec.Pool, "error", err)
		s.reservedMB, s.failure = 0, task.ParseFailure(task.FormatFailure(err))
	}()
}

// survey needs the lock.
func (g *Gate) survey() hostapi.Jobs {
	jobs := hostapi.Jobs{Memory: hostapi.Memory{LimitMB: g.LimitMB}, ByID: map[string]hostapi.Job{}}
	for id, s := range g.starts {
		jobs.UsedMB += s.reservedMB
		jobs.ByID[id] = hostapi.Job{Ended: s.failure != nil, Failure: s.failure}
	}
	for _, s := range g.Manager.All() {
		if g.starts[s.Job] != nil {
			continue
		}
		select {
		case <-s.Done():
			// One with a sandbox is kept for its disk, and needs no dismissing.
			if s.Sandbox().ID == "" {
				jobs.ByID[s.Job] = hostapi.Job{Ended: true}
			}
		default:
			jobs.UsedMB += s.Shape.ReservedMB()
			jobs.ByID[s.Job] = hostapi.Job{}
		}
	}
	return jobs
}

// Jobs implements hostapi.Admitter.
func (g *Gate) Jobs(ctx context.Context, known uint64) (hostapi.Jobs, error) {
	inventory, err := g.Manager.Inventory(ctx, known)
	g.mu.Lock()
	defer g.mu.Unlock()
	jobs := g.survey()
	jobs.Version = inventory.Version
	return jobs, err
}

// Dismiss implements hostapi.Admitter.
func (g *Gate) Dismiss(_ context.Context, job string) error {
	g.mu.Lock()
	starting := g.starts[job]
	if g.mu.Unlock(); starting != nil {
		starting.cancel()
		<-starting.done
		g.mu.Lock()
		delete(g.starts, job)
		g.mu.Unlock()
	}
	var errs []error
	// A slot that Nomad placed, before a change of mode, has an id that is not its job's.
	for _, s := range g.Manager.All() {
		if s.Job == job {
			s.Park("its slot was retired")
			errs = append(errs, s.Discard())
		}
	}
	return errors.Join(errs...)
}
