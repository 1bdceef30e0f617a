package rest

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

// Step is exported because huma reads only exported embedded structs.
type Step struct {
	SandboxPath
	Idempotent
	Preference
}

func (in Step) caller(caller controlplane.Caller) controlplane.Caller {
	return in.Preference.on(in.Idempotent.on(caller))
}

func (in Step) answer(caller controlplane.Caller, call func(controlplane.Caller) (api.Sandbox, error)) (_ *lifecycleOutput, err error) {
	out := &lifecycleOutput{Status: http.StatusOK, Location: prefix + "/sandboxes/" + in.Sandbox}
	if caller = in.caller(caller); caller.Async {
		out.Status = http.StatusAccepted
	}
	out.Body, err = call(caller)
	return out, err
}

// stepWith has a body that may be left out.
type stepWith[Body any] struct {
	Step
	Body *Body
}

type rollbackInput struct {
	Step
	Body api.Rollback
}

func (s *server) stepOperation(verb, summary string) huma.Operation {
	return huma.Operation{
		OperationID: verb + "Sandbox", Method: http.MethodPost, Path: "/sandboxes/{id}/" + verb,
		DefaultStatus: http.StatusOK, Responses: accepted[api.Sandbox](s), Summary: summary,
	}
}

func routeStep[Body any](s *server, verb, summary string, call func(context.Context, controlplane.Caller, string, Body) (api.Sandbox, error)) {
	route(s, s.stepOperation(verb, summary), func(ctx context.Context, caller controlplane.Caller, in *stepWith[Body]) (*lifecycleOutput, error) {
		return in.answer(caller, func(caller controlplane.Caller) (api.Sandbox, error) {
			return call(ctx, caller, in.Sandbox, *cmp.Or(in.Body, new(Body)))
		})
	})
}

func (s *server) routeLifecycle() {
	route(s, s.stepOperation("pause", "Stop a sandbox's VM where it is"), func(ctx context.Context, caller controlplane.Caller, in *Step) (*lifecycleOutput, error) {
		return in.answer(caller, func(caller controlplane.Caller) (api.Sandbox, error) {
			return s.service.PauseSandbox(ctx, caller, in.Sandbox)
		})
	})
	routeStep(s, "suspend", "Store a sandbox, and free its slot", s.service.SuspendSandbox)
	routeStep(s, "wake", "Make a paused, suspended or failed sandbox run", s.service.WakeSandbox)
	routeStep(s, "reboot", "Boot a sandbox from its disk, perhaps in another size", s.service.RebootSandbox)
	route(s, s.stepOperation("rollback", "Put a sandbox back as it was in one of its snapshots"),
		func(ctx context.Context, caller controlplane.Caller, in *rollbackInput) (*lifecycleOutput, error) {
			return in.answer(caller, func(caller controlplane.Caller) (api.Sandbox, error) {
				return s.service.RollBackSandbox(ctx, caller, in.Sandbox, in.Body)
			})
		})
}
