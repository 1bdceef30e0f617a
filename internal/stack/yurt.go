package stack

import (
	"context"
	"maps"
	"net"
	"slices"

	"github.com/yurt-sandbox/yurt/internal/mtls"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
)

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
