package bench

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
)

// ChangeTenMiB writes memory that neither compresses nor repeats.
const ChangeTenMiB = "head -c 10485760 /dev/urandom >/dev/shm/changed"

// Create times WarmCreate, FirstCommand and Command on one sandbox.
func (b *Bench) Create(ctx context.Context) error {
	var sandbox api.Sandbox
	err := b.Time(ctx, FirstCommand, func() (err error) {
		began := time.Now()
		if sandbox, err = b.createWarm(ctx); err != nil {
			return err
		}
		b.Times.Add(WarmCreate, began)
		return b.runTrue(ctx, sandbox.ID)
	})
	if err == nil {
		err = b.Time(ctx, Command, func() error { return b.runTrue(ctx, sandbox.ID) })
	}
	if err != nil {
		return err
	}
	return b.client.DeleteSandbox(ctx, sandbox.ID)
}

// Miss times PoolMiss, by asking for a disk a little larger than the pool's. The first round
// is done twice, since a host boots once for each size.
func (b *Bench) Miss(ctx context.Context) error {
	create := api.CreateSandbox{Template: b.Pool.Template, Resources: b.Pool.Resources}
	create.Resources.DiskMB += 64
	var sandbox api.Sandbox
	miss := func() (err error) {
		if sandbox, err = b.create(ctx, create); err != nil {
			return err
		} else if sandbox.Pool != "" {
			return fmt.Errorf("pool %q has the size that was to have none", sandbox.Pool)
		}
		return b.runTrue(ctx, sandbox.ID)
	}
	if len(b.Times[PoolMiss]) == 0 {
		if err := miss(); err != nil {
			return err
		} else if err := b.client.DeleteSandbox(ctx, sandbox.ID); err != nil {
			return err
		}
	}
	if err := b.Time(ctx, PoolMiss, miss); err != nil {
		return err
	}
	return b.client.DeleteSandbox(ctx, sandbox.ID)
}

// Lifecycle times Suspend, Wake and Fork. The first round suspends twice, since a template is
// stored with the first of its sandboxes.
func (b *Bench) Lifecycle(ctx context.Context, sandbox string) error {
	suspend := func() error { _, err := b.client.SuspendSandbox(ctx, sandbox, api.Suspend{}); return err }
	if len(b.Times[Suspend]) == 0 {
		if err := suspend(); err != nil {
			return err
		}
	}
	if err := b.succeed(ctx, sandbox, api.RunCommand{Cmd: ChangeTenMiB}); err != nil {
		return err
	}
	if err := b.Time(ctx, Suspend, suspend); err != nil {
		return err
	}
	if err := b.Time(ctx, Wake, func() error { return b.runTrue(ctx, sandbox) }); err != nil {
		return err
	}
	var children []api.Sandbox
	if err := b.Time(ctx, Fork, func() (err error) {
		if children, err = b.client.ForkSandbox(ctx, sandbox, api.Fork{}); err != nil {
			return err
		}
		return b.runTrue(ctx, children[0].ID)
	}); err != nil {
		return err
	}
	return b.client.DeleteSandbox(ctx, children[0].ID)
}

// Burst times so many creates at once, until the last has answered. Each must then run a command.
func (b *Bench) Burst(ctx context.Context, count int) error {
	for waited := time.Now(); b.Pool.Warm < count; {
		if count > b.Pool.Target || time.Since(waited) > warmPatience {
			return fmt.Errorf("a burst of %d needs as many warm, and pool %q has %d of its %d", count, b.Pool.Name, b.Pool.Warm, b.Pool.Target)
		}
		if err := b.Settle(ctx); err != nil {
			return err
		}
	}
	sandboxes := make([]api.Sandbox, count)
	each := func(do func(sandbox *api.Sandbox) error) error {
		var all errgroup.Group
		for i := range sandboxes {
			all.Go(func() error { return do(&sandboxes[i]) })
		}
		return all.Wait()
	}
	if err := b.Time(ctx, Burst, func() error {
		return each(func(sandbox *api.Sandbox) (err error) { *sandbox, err = b.createWarm(ctx); return err })
	}); err != nil {
		return err
	}
	b.Pool.Warm -= count
	return each(func(sandbox *api.Sandbox) error {
		if err := b.runTrue(ctx, sandbox.ID); err != nil {
			return err
		}
		return b.client.DeleteSandbox(ctx, sandbox.ID)
	})
}
