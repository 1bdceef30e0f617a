package stack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
	"github.com/yurt-sandbox/yurt/jobs"
)

// poolPatience outlasts what an earlier run left on the pool's record.
const poolPatience = 15 * time.Second

// Address is where one of Yurt's three services listens.
func (s *Stack) Address(role mtls.Role) string {
	return s.address(map[mtls.Role]port{mtls.Control: portAPI, mtls.Host: portHost, mtls.Gateway: portGateway}[role])
}

func (l *launch) startYurt(ctx context.Context) error {
	dataDir, err := l.privateDir(l.uid(Gateway), "data", Gateway)
	if err != nil {
		return err
	}
	out, err := l.upstream()
	if err != nil {
		return err
	}
	host := l.hostService()
	controlArgs := slices.Clone(out.Argv)
	for _, flag := range slices.Sorted(maps.Keys(l.Retention)) {
		controlArgs = append(controlArgs, "--"+flag, l.Retention[flag])
	}
	if l.PreviewURL != "" {
		controlArgs = append(controlArgs, "--preview-url", l.PreviewURL)
	}
	var controlEnv []string
	if l.Direct {
		host.Argv = append(host.Argv, "--direct")
		controlArgs = append(controlArgs, "--direct", hostName+"="+l.address(portHost), "--direct-pools", l.shared("conf", poolsFile))
	} else {
		consulAs := func(holder string) []string {
			return []string{"CONSUL_HTTP_ADDR=" + l.url(portConsul), "CONSUL_HTTP_TOKEN=" + l.secrets.get(consulTokenPrefix+holder)}
		}
		host.Argv = append(host.Argv, "--gateway-metrics", l.address(portGatewayMetrics))
		host.Env = append(host.Env, consulAs(Host)...)
		controlEnv = append(consulAs(Control), "NOMAD_ADDR="+l.url(portNomad), "NOMAD_TOKEN="+l.secrets.get(nomadTokenPrefix+Control))
	}
	for _, service := range []struct {
		role      mtls.Role
		args, env []string
		inputs    string
	}{
		{mtls.Gateway, append([]string{"--socket-dir", l.shared("run"), "--data-dir", dataDir}, out.Argv...), append(l.vaultAs(Gateway), out.Env...), out.Inputs},
		{mtls.Host, host.Argv, host.Env, ""},
		{mtls.Control, controlArgs, append(slices.Concat(controlEnv, l.vaultAs(Control), out.Env),
			"YURT_DATABASE_URL="+l.databaseURL("yurt", l.secrets.get(databasePassword))), out.Inputs},
	} {
		name, address := string(service.role), l.Address(service.role)
		err := l.run(ctx, supervisor.Service{
			Name: name, UID: l.uid(name), GID: l.uid(name), Env: service.env, Inputs: l.yurtDigest + service.inputs,
			Argv: append([]string{
				l.shared("bin", "yurt"), "serve", name, "--listen", address, "--tls-dir", string(l.Identity(service.role)),
				"--metrics-listen", l.address(monitorPorts[name]), "--log-level", l.logLevel.String(),
			}, service.args...),
		}, func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			return conn.Close()
		})
		if err != nil {
			return err
		}
	}
	l.report("The control plane, the host service and the gateway are up")
	return nil
}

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
			troubled = time.Now()
		case time.Since(troubled) > poolPatience && (!l.Direct || pool.Starting == 0):
			return hopeless{errors.New(pool.Problem)}
		}
		if err != nil || warm < pool.Target || pool.Problem != "" {
			return errors.Join(fmt.Errorf("%d of %d sandboxes are warm", warm, pool.Target), err)
		}
		l.report("The base pool has %d warm sandboxes", warm)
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
