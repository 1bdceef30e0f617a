package e2b

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
)

// withVolumes makes the sandbox by calling create, with its volumes.
func (s *server) withVolumes(_ context.Context, _ call, mounts []api.Mount, create func([]api.Mount) (api.Sandbox, error)) (api.Sandbox, error) {
	return create(mounts)
}

func describeMounts(sandbox api.Sandbox) []api.Mount { return sandbox.Volumes }
