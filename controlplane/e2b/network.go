package e2b

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
)

func (s *server) routeNetwork() {}

// egressOptions is the part of a create's network that is about what leaves the sandbox.
type egressOptions struct{}

// egressView is the same part of a sandbox's description.
type egressView struct{}

// createWithEgress makes the sandbox, under these options and any credentials that its metadata names.
func (s *server) createWithEgress(ctx context.Context, c call, create api.CreateSandbox, _ egressOptions, allowInternet *bool) (api.Sandbox, error) {
	if allowInternet == nil || *allowInternet {
		create.Network = &api.Network{Allow: api.Hosts("*")}
	}
	return s.service.CreateSandbox(ctx, c.caller, create)
}

func describeEgress(sandbox api.Sandbox) (_ egressView, allowInternet bool) {
	return egressView{}, sandbox.Network != nil
}
