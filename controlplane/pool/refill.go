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
	// problemLinger outlasts a retry that fails at once. One that is slower to fail paces itself.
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
	// spare is oldest first, and is kept up to date through the pass.
	spare []store.Slot
	// blocked is why a pending slot cannot be placed, and short why the last was refused.
	blocked *api.Problem
	short   *shortage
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
	filled := map[string]*need{}
	for name, n := range needs {
		if err := r.fill(ctx, n); err != nil {
			errs = append(errs, fmt.Errorf("pool %s: %w", name, err))
		} else {
			filled[name] = n
		}
	}
	for name, n := range filled {
		errs = append(errs, r.makeRoom(ctx, n, filled), r.report(ctx, n, problems[name]))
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
		errs = append(errs, r.store.RetireUnrecorded(ctx, r.catalog.scheduler.takeUnchecked()))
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

func (r *Refiller) fill(ctx context.Context, n *need) error {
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
	n.spare, n.blocked = live[:min(wanted, len(live))], blocked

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
	return r.grow(ctx, n, wanted)
}

// grow submits slots until the pool has wanted spare ones, or there is no room.
func (r *Refiller) grow(ctx context.Context, n *need, wanted int) error {
	n.short = nil
	for range min(wanted-len(n.spare), maxSubmits) {
		job, err := r.catalog.scheduler.submit(ctx, n.Pool, len(n.spare) < n.demand.Count)
		if errors.As(err, &n.short) {
			return nil
		} else if err != nil {
			problem, _ := errors.AsType[*api.Problem](err)
			return errors.Join(err, r.fail(ctx, n, problem))
		}
		slot := store.Slot{Job: job, Pool: n.Name, Revision: n.Revision}
		if err := r.store.AddSlot(ctx, slot); err != nil {
			return err
		}
		n.spare, r.takings[n.Name].spare[job] = append(n.spare, slot), true
	}
	return nil
}

// report records why a pool has no room, unless a failed start is the later news.
func (r *Refiller) report(ctx context.Context, n *need, published store.PoolProblem) error {
	problem := n.blocked
	if n.short != nil {
		problem = n.short.problem
	}
	switch _, failing := r.setbacks[n.Name]; {
	case failing && n.short == nil:
	case problem != nil && problem.Detail != published.Detail:
		return r.store.SetPoolProblem(ctx, n.Name, problem)
	case problem == nil && published.Pool != "":
		return r.store.ClearPoolProblem(ctx, n.Name)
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
		if status := r.catalog.scheduler.status(slot.Job); status == "running" || status == "pending" && blocked != nil {
			live = append(live, slot)
			continue
		}
		fate, err := r.catalog.scheduler.inspect(ctx, slot.Job)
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

// Collect removes retired slots' jobs from the scheduler, which might keep them for hours.
// It may run beside Refill.
func (r *Refiller) Collect(ctx context.Context) error {
	retired, err := r.store.RetiredSlots(ctx)
	errs := []error{err}
	for _, slot := range retired {
		gone, err := r.catalog.scheduler.remove(ctx, slot.Job)
		if gone {
			err = r.store.ForgetSlot(ctx, slot.Job)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
