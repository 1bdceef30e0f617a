// Package bench times a deployment as a client sees it, through the public API.
package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	runKey = "yurt_bench"
	// leftoverSeconds is how long the sandboxes of a run that was killed outlive it.
	leftoverSeconds = 1800
	// fullPatience is how long to wait for a pool that others use too, if it has anything warm.
	fullPatience = 15 * time.Second
	warmPatience = 3 * time.Minute
	// settleTime lets the tidying after one round end before the next begins.
	settleTime = 400 * time.Millisecond
)

// Bench is one run against one pool.
type Bench struct {
	Times Times
	Pool  api.Pool

	client *api.Client
	run    map[string]string
}

// Open finds the pool. Close must follow.
func Open(ctx context.Context, client *api.Client, pool string) (*Bench, error) {
	b := &Bench{Times: Times{}, Pool: api.Pool{Name: pool}, client: client, run: map[string]string{runKey: rand.Text()}}
	if err := b.readPool(ctx); err != nil {
		return nil, err
	}
	if b.Pool.Target == 0 && b.Pool.Problem != "" {
		return nil, fmt.Errorf("pool %q has a problem: %s", pool, b.Pool.Problem)
	} else if b.Pool.Target == 0 {
		return nil, fmt.Errorf("pool %q keeps nothing warm, so there is no warm create to time", pool)
	}
	return b, nil
}

// Close deletes every sandbox of the run, and no other.
func (b *Bench) Close(ctx context.Context) error {
	_, err := b.client.DeleteSandboxes(ctx, api.SandboxFilter{Metadata: b.run})
	return err
}

func (b *Bench) readPool(ctx context.Context) error {
	pools, err := b.client.Pools(ctx)
	i := slices.IndexFunc(pools, func(pool api.Pool) bool { return pool.Name == b.Pool.Name })
	if i < 0 {
		return cmp.Or(err, fmt.Errorf("there is no pool %q; `yurt pool ls` lists them", b.Pool.Name))
	}
	b.Pool = pools[i]
	return nil
}

// Settle waits for a full pool. What is timed next has its own refill to compete with, and no other's.
func (b *Bench) Settle(ctx context.Context) error {
	for began, full := time.Now(), 0; full < 2; {
		if !beacon.Sleep(ctx, settleTime/2) {
			return context.Cause(ctx)
		}
		switch err := b.readPool(ctx); {
		case err != nil:
			return err
		case b.Pool.Warm >= b.Pool.Target && b.Pool.Starting == 0:
			full++
		case b.Pool.Warm > 0 && time.Since(began) > fullPatience:
			return nil
		case time.Since(began) > warmPatience:
			return fmt.Errorf("pool %q has had nothing warm for %v: %s", b.Pool.Name, warmPatience, cmp.Or(b.Pool.Problem, "others are emptying it"))
		default:
			full = 0
		}
	}
	return nil
}

// Time records how long do takes, once the pool has settled.
func (b *Bench) Time(ctx context.Context, work Work, do func() error) error {
	err := b.Settle(ctx)
	began := time.Now()
	if err == nil {
		err = do()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", work, err)
	}
	b.Times.Add(work, began)
	return nil
}

// Sandbox makes one from the pool, untimed.
func (b *Bench) Sandbox(ctx context.Context) (api.Sandbox, error) {
	return b.create(ctx, api.CreateSandbox{Pool: b.Pool.Name})
}

func (b *Bench) create(ctx context.Context, create api.CreateSandbox) (api.Sandbox, error) {
	create.Metadata, create.TTLSeconds = b.run, leftoverSeconds
	return b.client.CreateSandbox(ctx, create)
}

// createWarm fails where it would have to wait, so that a miss is never counted as a hit.
func (b *Bench) createWarm(ctx context.Context) (api.Sandbox, error) {
	return b.create(ctx, api.CreateSandbox{Pool: b.Pool.Name, WaitSeconds: new(0.0)})
}

func (b *Bench) runTrue(ctx context.Context, sandbox string) error {
	return b.succeed(ctx, sandbox, api.RunCommand{Argv: []string{"/bin/true"}})
}

func (b *Bench) succeed(ctx context.Context, sandbox string, run api.RunCommand) error {
	result, err := b.client.Run(ctx, sandbox, run)
	return cmp.Or(err, failure(result.Command))
}

func failure(command api.Command) error {
	if command.ExitCode == nil || *command.ExitCode != 0 {
		return fmt.Errorf("the command %q did not succeed (%s)", command.Summary, command.Reason)
	}
	return nil
}
