package stack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/interpreter"
	"github.com/yurt-sandbox/yurt/jobs"
)

const (
	// poolPatience outlasts what an earlier run left on the pool's record.
	poolPatience = 15 * time.Second
	// poolSetbacks is how often a problem may come and go while nothing is warm.
	poolSetbacks = 3
)

func (l *launch) listPools(ctx context.Context, access Access) ([]api.Pool, error) {
	client := access.Client()
	client.Patience = -1
	pools, err := client.Pools(ctx)
	if api.CodeOf(err) == api.CodeUnauthorized {
		// The stack's own key has been revoked, which is the way to rotate it.
		err = hopeless{errors.Join(errors.New("the stack's API key was revoked; run `yurt up` again for a new one"), l.secrets.set(apiKey, ""))}
	}
	return pools, err
}

// warmDefaultPool keeps a default pool that the user has changed.
func (l *launch) warmDefaultPool(ctx context.Context, access Access) error {
	var troubled time.Time
	// A pool whose starts are slow to fail shows its problem only now and then.
	var lastProblem error
	setbacks := 0
	// Direct mode's pools have no job.
	submitted := l.Direct
	return l.await(ctx, "the base pool", func(ctx context.Context) error {
		pools, err := l.listPools(ctx, access)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(pools, func(pool api.Pool) bool { return pool.Name == api.DefaultTemplate })
		if i < 0 {
			if !submitted {
				err = submitPool(ctx, access, "")
				submitted = err == nil
			}
			return errors.Join(errors.New("its job is not registered yet"), err)
		}
		pool := pools[i]
		// Consul can still show what was warm before a restart, and the driver cannot.
		inventory, err := l.driver().Inventory(ctx, 0)
		full := err == nil && l.Direct && pool.Problem != "" && l.memoryIsFull(ctx, pool.Name, inventory)
		warm := min(pool.Warm, len(slices.DeleteFunc(inventory.Slots, func(slot hostapi.Slot) bool {
			return slot.Pool != pool.Name || slot.State != hostapi.SlotWarm
		})))
		if full {
			l.report("The base pool has %d of %d warm sandboxes, since the memory limit allows no more", warm, pool.Target)
			return nil
		}
		switch {
		case pool.Problem == "":
			troubled = time.Time{}
		case troubled.IsZero():
			troubled, lastProblem = time.Now(), errors.New(pool.Problem)
			if setbacks++; setbacks > poolSetbacks && warm == 0 {
				return hopeless{lastProblem}
			}
		case time.Since(troubled) > poolPatience && (!l.Direct || pool.Starting == 0):
			return hopeless{errors.New(pool.Problem)}
		}
		if err != nil || warm < pool.Target || pool.Problem != "" {
			return errors.Join(fmt.Errorf("%d of %d sandboxes are warm", warm, pool.Target), err, lastProblem)
		}
		l.report("The base pool has %d warm sandboxes", warm)
		return nil
	})
}

// memoryIsFull reports whether there is no room for one more of a pool's slots, and none is still starting.
func (s *Stack) memoryIsFull(ctx context.Context, name string, inventory hostapi.Inventory) bool {
	jobs, err := s.driver().Jobs(ctx, 0)
	return err == nil && jobs.UsedMB+s.pools()[name].Pool(name).Shape.ReservedMB() > jobs.LimitMB &&
		!slices.ContainsFunc(inventory.Slots, func(slot hostapi.Slot) bool { return slot.Pool == name && slot.State == hostapi.SlotStarting })
}

// writePools leaves out those of the code interpreter until its template is there.
func (s *Stack) writePools(interpreterInstalled bool) error {
	pools := s.pools()
	maps.DeleteFunc(pools, func(_ string, d pool.Definition) bool {
		return d.Template == interpreter.Template && !interpreterInstalled
	})
	return atomicfile.WriteJSON(s.path("conf", poolsFile), pools, atomicfile.Options{Mode: 0o644})
}

// settlePools waits until the control plane has every pool as it is defined, warm or not.
func (l *launch) settlePools(ctx context.Context, access Access) error {
	if err := l.writePools(true); err != nil {
		return err
	}
	return l.awaitPools(ctx, access)
}

func (l *launch) awaitPools(ctx context.Context, access Access) error {
	var written map[string]pool.Definition
	if err := atomicfile.ReadJSON(l.path("conf", poolsFile), &written); err != nil {
		return err
	}
	return l.await(ctx, "the pools", func(ctx context.Context) error {
		listed, err := l.listPools(ctx, access)
		if err != nil {
			return err
		}
		// A project's pool is listed only to that project.
		unlisted := maps.Clone(written)
		maps.DeleteFunc(unlisted, func(name string, d pool.Definition) bool { _, own := d.Pool(name).Shape.Own(); return own })
		for _, have := range listed {
			want := written[have.Name].Pool(have.Name)
			if have.Template != want.Shape.TemplateName() || have.Resources != want.Shape.Resources || have.Target != want.Warm || have.Max != want.WarmMax {
				return fmt.Errorf("the control plane has not heard of the change to %s yet", have.Name)
			}
			delete(unlisted, have.Name)
		}
		if len(unlisted) > 0 {
			return errors.New("the control plane has not heard of a new one yet")
		}
		return nil
	})
}

// submitPool takes the job's variables as a file of them would have them.
func submitPool(ctx context.Context, access Access, variables string) error {
	client, err := access.Nomad()
	if err != nil {
		return err
	}
	job, err := client.Jobs().ParseHCLOpts(&nomad.JobsParseRequest{JobHCL: jobs.Pool, Variables: variables, Canonicalize: true})
	if err != nil {
		return err
	}
	_, _, err = client.Jobs().Register(job, new(nomad.WriteOptions).WithContext(ctx))
	return err
}

func purgeJob(ctx context.Context, access Access, job string) error {
	client, err := access.Nomad()
	if err == nil {
		_, _, err = client.Jobs().Deregister(job, true, new(nomad.WriteOptions).WithContext(ctx))
	}
	return err
}
