package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/drain"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	// movesAtOnce is for each host. A move includes its wait for room, so a full fleet stops only so many.
	movesAtOnce = 4
	// Within drainHurry of a drain's deadline, the rest are stored whether or not there is room to wake them.
	drainHurry         = 2 * time.Minute
	hurriedMovesAtOnce = 16
	// moveWait gives an auto-scaling group time to bring up a host.
	moveWait = 10 * time.Minute
	// moveRetry spaces out the attempts at a sandbox that could not be stored.
	moveRetry = 10 * time.Second
	// vacateEvery catches a slot that was recorded just after the last look at its node.
	vacateEvery = 3 * time.Second
)

// evacuator empties the hosts that Nomad is taking out of service, for one term.
type evacuator struct {
	*Service
	// vacated has when each node's spare slots were last dealt with.
	vacated map[drain.Node]time.Time

	mu sync.Mutex
	// moving maps each sandbox that is being moved to its host.
	moving map[string]string
}

func (s *Service) newEvacuator() *evacuator {
	return &evacuator{Service: s, moving: map[string]string{}}
}

func (e *evacuator) pass(ctx context.Context) (err error) {
	vacated := map[drain.Node]time.Time{}
	for _, node := range e.nodes.Nodes() {
		host, _ := e.fleet.Host(node.Name)
		if at, done := e.vacated[node]; done && (node.Down || time.Since(at) < vacateEvery) {
			vacated[node] = at
		} else if node.Down || node.Draining || host.Lost {
			vacateErr := e.vacate(ctx, node)
			if err = errors.Join(err, vacateErr); vacateErr == nil {
				vacated[node] = time.Now()
			}
		}
		if node.Closed && host.Healthy {
			err = errors.Join(err, e.evacuate(ctx, node))
		}
	}
	e.vacated = vacated
	return err
}

// vacate has the pools make up elsewhere for a node's spare slots. Those of a lost host that
// Nomad still uses are left standing, since it would put their replacements in the same place.
func (e *evacuator) vacate(ctx context.Context, node drain.Node) error {
	jobs, err := e.nodes.Jobs(ctx, node)
	switch {
	case err != nil || len(jobs) == 0:
		return err
	case node.Down || node.Draining:
		return e.store.RetireSpares(ctx, jobs)
	default:
		return e.store.StrandSpares(ctx, node.Name, jobs)
	}
}

// evacuate also stores failed sandboxes' disks. They hold no allocation, so a drain ends without waiting for them.
func (e *evacuator) evacuate(ctx context.Context, node drain.Node) error {
	rows, err := e.store.Residents(ctx, node.Name)
	hurried := !node.Deadline.IsZero() && time.Until(node.Deadline) < drainHurry
	leaving := node.Draining && (hurried || e.hasSuccessor(node.Name))
	for _, row := range rows {
		if row.State != api.StateFailed && node.Draining && !leaving {
			err = fmt.Errorf("no other host can take the sandboxes of %s, so they stay there until near the drain's deadline", node.Name)
		} else if (row.State == api.StateFailed || leaving) && e.admit(row, hurried) {
			go func() {
				defer e.done(row.ID)
				if err := e.move(row, hurried); err != nil && !errors.Is(err, store.ErrConflict) && e.life.Err() == nil {
					e.log.Warn("cannot move a sandbox off its host", "sandbox", row.ID, "host", row.Host, "error", err)
					beacon.Sleep(e.life, moveRetry)
				}
			}()
		}
	}
	return err
}

// hasSuccessor reports whether a host that takes new work could restore this one's sandboxes.
func (e *evacuator) hasSuccessor(name string) bool {
	host, _ := e.fleet.Host(name)
	return host.SharedStore && slices.ContainsFunc(e.nodes.Nodes(), func(node drain.Node) bool {
		other, _ := e.fleet.Host(node.Name)
		return !node.Down && !node.Closed && other.Open() && other.SharedStore && other.Class == host.Class
	})
}

func (e *evacuator) admit(row store.Sandbox, hurried bool) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	room := movesAtOnce
	if hurried {
		room = hurriedMovesAtOnce
	}
	for _, host := range e.moving {
		if host == row.Host {
			room--
		}
	}
	if room <= 0 || e.moving[row.ID] != "" {
		return false
	}
	e.moving[row.ID] = row.Host
	return true
}

func (e *evacuator) done(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.moving, id)
}

// move leaves a paused sandbox suspended, and a failed one failed.
func (e *evacuator) move(row store.Sandbox, hurried bool) (err error) {
	if row.State == api.StateFailed {
		return e.keep(e.life, row)
	}
	// A guest must not be able to hold its host by not answering.
	plan := store.Plan{OrDisk: hurried || goalOf(row) != row.State}
	if goalOf(row) == api.StateRunning {
		plan.Wake = &store.Wake{WaitSeconds: new(moveWait.Seconds())}
	}
	if row, err = e.beginSuspend(e.life, row, "its host, "+row.Host+", is being drained", plan, ""); err != nil {
		return err
	}
	if !hurried {
		_, err = e.finish(row)
		return err
	}
	stop := e.beat(row.ID)
	defer stop()
	if row, err = e.finishSuspend(e.life, row); err == nil {
		e.finishLater(row)
	}
	return err
}

// keep puts all that a failed sandbox has on its host into the store.
func (s *Service) keep(ctx context.Context, row store.Sandbox) error {
	row, err := s.store.BeginStep(ctx, row, api.StateFailed, row.Reason, store.Plan{OrDisk: true}, "")
	if err != nil {
		return err
	}
	snapshot, err := s.storeRemains(ctx, row)
	if api.CodeOf(err) == api.CodeSandboxNotRunning {
		snapshot, err = store.Snapshot{}, nil
	}
	if err == nil {
		err = s.store.MarkKept(ctx, row, snapshot.ID)
	}
	if err == nil {
		s.release(row.Host, row.Ref())
	}
	return err
}
