package pool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	// maxSubmits keeps one large pool from holding up the others' turns.
	maxSubmits    = 32
	maxBackoff    = 30 * time.Second
	sweepInterval = 10 * time.Second
	// problemLinger outlasts a retry, so that a broken pool never looks well between two.
	problemLinger = 5 * time.Second
)

// Refiller starts and retires slots. Only the leader runs one.
type Refiller struct {
	// Due flashes when a refill that was held back should go ahead.
	Due beacon.Beacon

	takings  map[string]*takings
	catalog  *Catalog
	store    *store.Store
	setbacks map[string]setback
	swept    time.Time
}

// setback is a run of failed starts in one revision of a pool.
type setback struct {
	revision int64
	backoff  time.Duration
	retryAt  time.Time
	at       time.Time
}

// need is one pool's side of a pass.
type need struct {
	Pool
	demand store.Demand
	spare  []store.Slot
}

// NewRefiller returns a Refiller for one term of leadership.
func NewRefiller(catalog *Catalog, records *store.Store) *Refiller {
	return &Refiller{catalog: catalog, store: records, setbacks: map[string]setback{}, takings: map[string]*takings{}}
}

// Refill brings each pool's unclaimed slots, pending ones included, to its warm
// target plus the creates that wait on it.
func (r *Refiller) Refill(ctx context.Context) error {
	if !r.catalog.Loaded() {
		return nil
	}
	spare, demand, err := r.store.Ledger(ctx)
	if err != nil {
		return err
	}
	problems, err := r.store.PoolProblems(ctx)
	if err != nil {
		return err
	}
	needs := gather(r.catalog.Pools(), demand)
	var errs []error
	for _, slot := range spare {
		if n := needs[slot.Pool]; n != nil && n.Revision == slot.Revision {
			n.spare = append(n.spare, slot)
		} else {
			errs = append(errs, r.store.RetireSpare(ctx, slot.Job))
		}
	}
	for name, n := range needs {
		if err := r.fill(ctx, n, problems[name]); err != nil {
			errs = append(errs, fmt.Errorf("pool %s: %w", name, err))
		}
	}
	maps.DeleteFunc(r.takings, func(name string, _ *takings) bool { return needs[name] == nil })
	for name := range problems {
		if needs[name] == nil {
			delete(r.setbacks, name)
			errs = append(errs, r.store.ClearPoolProblem(ctx, name))
		}
	}
	if time.Since(r.swept) > sweepInterval {
		r.swept = time.Now()
		errs = append(errs, r.store.RetireUnrecorded(ctx, r.catalog.takeUnchecked()))
	}
	return errors.Join(errs...)
}

func gather(pools []Pool, demand []store.Demand) map[string]*need {
	needs := map[string]*need{}
	for _, pool := range pools {
		if pool.Invalid == nil {
			needs[pool.Name] = &need{Pool: pool}
		}
	}
	for _, d := range demand {
		if IsImplicit(d.Pool) {
			needs[d.Pool] = &need{Pool: Pool{Name: d.Pool, Shape: d.Shape}}
		}
		if n := needs[d.Pool]; n != nil && n.Shape == d.Shape {
			n.demand = d
		}
	}
	return needs
}

func (r *Refiller) fill(ctx context.Context, n *need, published store.PoolProblem) error {
	if last, ok := r.setbacks[n.Name]; ok && (last.revision != n.Revision || time.Since(last.retryAt) > problemLinger) {
		delete(r.setbacks, n.Name)
	}
	taken := r.takings[n.Name]
	if taken == nil || taken.revision != n.Revision {
		taken = &takings{revision: n.Revision}
		r.takings[n.Name] = taken
	}
	taken.note(time.Now(), jobsOf(n.spare), n.demand.Count)
	live, blocked, err := r.review(ctx, n)
	if err != nil {
		// Some may have been retired, which the next pass would take for claims.
		taken.spare = nil
		return err
	}
	last, failing := r.setbacks[n.Name]
	wanted := taken.target(n.Pool) + n.demand.Count
	taken.expect(jobsOf(live[:min(wanted, len(live))]))
	for _, newest := range live[min(wanted, len(live)):] {
		if err := r.store.RetireSpare(ctx, newest.Job); err != nil {
			return err
		}
	}
	switch {
	case failing:
	case blocked != nil && blocked.Detail != published.Detail:
		err = r.store.SetPoolProblem(ctx, n.Name, blocked)
	case blocked == nil && published.Pool != "":
		err = r.store.ClearPoolProblem(ctx, n.Name)
	}
	if err != nil {
		return err
	}

	if failing && time.Now().Before(last.retryAt) {
		// Creates that wait get a try each second. Only the refill backs off further.
		if wanted = 0; time.Since(last.at) > time.Second {
			wanted = n.demand.Count
		}
	}
	// A sandbox that has no slot coming is never kept waiting.
	if wait := taken.holdBack(time.Now()); wait > 0 && n.demand.Count <= len(live) {
		time.AfterFunc(wait, r.Due.Flash)
		return nil
	}
	for i := range min(wanted-len(live), maxSubmits) {
		job, err := submit(ctx, r.catalog.nomad, r.catalog.NodePool, n.Pool, len(live)+i < n.demand.Count)
		if err != nil {
			return errors.Join(err, r.fail(ctx, n, api.Problemf(api.CodeUnavailable, "Nomad did not take the slot's job: %v", err)))
		}
		if err := r.store.AddSlot(ctx, store.Slot{Job: job, Pool: n.Name, Revision: n.Revision}); err != nil {
			return err
		}
		taken.spare[job] = true
	}
	return nil
}

func jobsOf(slots []store.Slot) []string {
	jobs := make([]string, len(slots))
	for i, slot := range slots {
		jobs[i] = slot.Job
	}
	return jobs
}

// review retires the slots that have died, and says why if one cannot be placed.
func (r *Refiller) review(ctx context.Context, n *need) (live []store.Slot, blocked *api.Problem, err error) {
	for _, slot := range n.spare {
		// Those behind a blocked one are blocked too, and need not be asked about.
		if status := r.catalog.status(slot.Job); status == "running" || status == "pending" && blocked != nil {
			live = append(live, slot)
			continue
		}
		fate, err := inspect(ctx, r.catalog.nomad, slot.Job)
		if err != nil {
			return nil, nil, err
		}
		if !fate.over {
			if live = append(live, slot); blocked == nil {
				blocked = fate.problem
			}
			continue
		}
		if fate.problem != nil {
			err = r.fail(ctx, n, fate.problem)
		}
		if err := errors.Join(err, r.store.RetireSpare(ctx, slot.Job)); err != nil {
			return nil, nil, err
		}
	}
	return live, blocked, nil
}

func (r *Refiller) fail(ctx context.Context, n *need, problem *api.Problem) error {
	next := r.setbacks[n.Name]
	// Slots that were started together fail together, and count once.
	if time.Now().After(next.retryAt) {
		next.backoff = min(max(2*next.backoff, time.Second), maxBackoff)
		next.retryAt = time.Now().Add(next.backoff)
	}
	next.revision, next.at = n.Revision, time.Now()
	r.setbacks[n.Name] = next
	return r.store.SetPoolProblem(ctx, n.Name, problem)
}

// Collect removes retired slots' jobs from Nomad, which would keep them for hours.
// It may run beside Refill.
func (r *Refiller) Collect(ctx context.Context) error {
	retired, err := r.store.RetiredSlots(ctx)
	errs := []error{err}
	for _, slot := range retired {
		gone, err := remove(ctx, r.catalog.nomad, slot.Job)
		if gone {
			err = r.store.ForgetSlot(ctx, slot.Job)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
