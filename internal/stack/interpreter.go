package stack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/hostfiles"
	"github.com/yurt-sandbox/yurt/interpreter"
)

// The size of the code interpreter's pool, at first.
const interpreterWarm, interpreterMB = 1, 1024

func (l *launch) installInterpreter(ctx context.Context) error {
	if l.NoInterpreter {
		return nil
	}
	if err := hostfiles.InstallInterpreter(ctx, l.VMs().Templates(), l.progress); err != nil {
		return fmt.Errorf("%w; `yurt up --code-interpreter=false` does without it", err)
	}
	return nil
}

// settleInterpreterPool keeps a pool that the user has changed, and does not wait for it to be warm.
// Being named after the template, the pool also gives it its default size.
func (l *launch) settleInterpreterPool(ctx context.Context, access Access) error {
	if l.NoInterpreter && !l.dropInterpreter {
		return nil
	}
	asked := false
	return l.await(ctx, "the code interpreter's pool", func(ctx context.Context) error {
		pools, err := access.Client().Pools(ctx)
		i := slices.IndexFunc(pools, func(pool api.Pool) bool { return pool.Name == interpreter.Template })
		present := i >= 0
		if err != nil || present != l.NoInterpreter {
			return err
		}
		switch {
		case asked:
		case present:
			err = purgeJob(ctx, access, pools[i].Job)
		default:
			err = submitPool(ctx, access, fmt.Sprintf("name = %q\ntemplate = %[1]q\nwarm = %d\nmemory_mb = %d\n", interpreter.Template, interpreterWarm, interpreterMB))
		}
		asked = err == nil
		return errors.Join(errors.New("the control plane has not heard of the change yet"), err)
	})
}
