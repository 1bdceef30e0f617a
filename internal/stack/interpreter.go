package stack

import (
	"context"
	"fmt"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/interpreter"
)

const interpreterJob = "yurt-pool-" + interpreter.Template

// settleInterpreterPool keeps a pool that the user has changed, and does not wait for it to be warm.
// Being named after the template, the pool also gives it its default size.
func (l *launch) settleInterpreterPool(ctx context.Context, access Access) error {
	if l.NoInterpreter && !l.dropInterpreter {
		return nil
	}
	client, err := access.Nomad()
	if err != nil {
		return err
	}
	listed, _, err := client.Jobs().List((&nomad.QueryOptions{Filter: fmt.Sprintf("ID == %q and Stop == false", interpreterJob)}).WithContext(ctx))
	switch registered := len(listed) > 0; {
	case err == nil && registered && l.NoInterpreter:
		_, _, err = client.Jobs().Deregister(interpreterJob, false, new(nomad.WriteOptions).WithContext(ctx))
	case err == nil && !registered && !l.NoInterpreter:
		err = submitPool(ctx, access, fmt.Sprintf("name = %q\ntemplate = %[1]q\nwarm = 1\nmemory_mb = 1024\n", interpreter.Template))
	}
	return err
}
