package controlplane

import (
	"cmp"
	"context"
	"errors"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// CreateSandbox records the intent and then claims a slot. A create that fails
// leaves nothing, so its idempotency key can be used again.
func (s *Service) CreateSandbox(ctx context.Context, caller Caller, create api.CreateSandbox) (api.Sandbox, error) {
	return s.create(ctx, caller, create, nil)
}

// create takes from, if that is set, in place of the request's template.
func (s *Service) create(ctx context.Context, caller Caller, create api.CreateSandbox, from *origin) (_ api.Sandbox, err error) {
	if create.Network, err = optionalNetwork(create.Network); err != nil {
		countRefusal(err)
		return api.Sandbox{}, err
	}
	return s.createStandard(ctx, caller, create, from)
}

// createStandard is for a request whose network has been checked.
func (s *Service) createStandard(ctx context.Context, caller Caller, create api.CreateSandbox, from *origin) (api.Sandbox, error) {
	meter := newCreateMeter()
	if err := cmp.Or(checkCreate(create), checkAllPorts(create.AllPorts)); err != nil {
		countRefusal(err)
		return api.Sandbox{}, err
	}
	row, err := s.pastAttendants(ctx, caller.Project, create.Volumes, func() (store.Sandbox, error) { return s.recordCreate(ctx, caller, create, from, meter) })
	if err != nil {
		countRefusal(err)
	}
	if err == nil && row.State == api.StateFailed && !caller.Async {
		err = notRunning(row)
	}
	if err == nil && row.State == api.StateWaking && row.Step == 0 && !caller.Async {
		row, err = s.firstWake(row)
	}
	if err != nil || row.State != api.StateCreating {
		return describe(row), err
	}
	if caller.Async {
		s.inBackground(transitionOf(row), func() {
			_, err := s.finishMeteredCreate(s.outlast(ctx), row, meter)
			s.logUnfinished(row, err)
		})
		return describe(row), nil
	}
	if caller.IdempotencyKey != "" {
		// The caller can come back for the answer, so hanging up does not cancel.
		ctx = s.outlast(ctx)
	}
	row, err = s.finishMeteredCreate(ctx, row, meter)
	return describe(row), err
}

// recordCreate returns the earlier row for a repeated idempotency key.
func (s *Service) recordCreate(ctx context.Context, caller Caller, create api.CreateSandbox, from *origin, meter *createMeter) (store.Sandbox, error) {
	attempt := caller.attempt("create", create)
	row, err := s.planCreate(ctx, caller, create, from)
	if meter.lap(stepPlan); err == nil {
		row, err = s.store.InsertSandbox(ctx, row, attempt, grantsOf(caller, row))
		if meter.lap(stepRecord); !errors.Is(err, store.ErrConflict) {
			return row, err
		}
		err = errAbandoned
	}
	// A repeat gets its answer even if the pool or a credential has gone since.
	if attempt.Key == "" {
		return store.Sandbox{}, err
	}
	earlier, recallErr := s.store.Recall(ctx, attempt)
	if recallErr == nil {
		row, recallErr = s.store.Sandbox(ctx, earlier.Subject)
		meter.inherit(row)
	}
	if errors.Is(recallErr, store.ErrNotFound) {
		return row, err
	}
	return row, recallErr
}

// grantsOf tells the audit log who may reach a new sandbox, and what that may reach.
func grantsOf(caller Caller, row store.Sandbox) (changes []store.Change) {
	if row.AllPorts != nil {
		changes = append(changes, exposure(caller, row, "all", row.AllPorts.Public))
	}
	if row.Network != nil {
		changes = append(changes, networkChange(caller, row, "network.set", *row.Network))
	}
	return changes
}

var (
	errAbandoned = api.Problemf(api.CodeUnavailable, "another attempt at this call has just failed; try again")
	errStopping  = api.Problemf(api.CodeUnavailable, "this replica of the control plane is stopping; try again")
)

// finishCreate is for a sandbox that no caller asked for, and that is not counted.
func (s *Service) finishCreate(ctx context.Context, row store.Sandbox) (store.Sandbox, error) {
	return s.finishMeteredCreate(ctx, row, nil)
}

// finishMeteredCreate may run for one sandbox in several places at once.
func (s *Service) finishMeteredCreate(ctx context.Context, row store.Sandbox, meter *createMeter) (store.Sandbox, error) {
	defer s.beat(row.ID)()
	search := &search{Service: s, row: row, meter: meter}
	cause := search.run(ctx)
	return s.settleCreate(search.row, cause, search.mayHold, meter)
}

// resumeCreate takes over from a replica that died. If the caller has neither the
// id nor a key, it saw only an error, and a sandbox would be one that nobody knows of.
func (s *Service) resumeCreate(ctx context.Context, row store.Sandbox) error {
	keyed, err := s.store.HasKey(ctx, row.ID)
	switch {
	case err != nil:
	case keyed || row.Announced:
		_, err = s.finishMeteredCreate(ctx, row, inheritedMeter(row))
	default:
		_, err = s.settleCreate(row, errAbandoned, row.Host != "", inheritedMeter(row))
	}
	return err
}

// settleCreate undoes a create that has not ended in a running sandbox.
func (s *Service) settleCreate(row store.Sandbox, cause error, mayHold bool, meter *createMeter) (_ store.Sandbox, err error) {
	defer func() { s.countCreate(meter, row, err) }()
	switch {
	case cause == nil && row.State == api.StateWaking:
		defer meter.lap(stepWake)
		return s.firstWake(row)
	case cause == nil && (row.State.HasVM() || row.State == api.StateSuspended || row.State == api.StateRestoring):
		return row, nil
	case s.life.Err() != nil:
		return row, errStopping
	}

	ctx, cancel := context.WithTimeout(s.life, hostTimeout)
	defer cancel()
	if cause != nil {
		var err error
		if row.Announced {
			err = s.store.MarkFailed(ctx, store.Placement{Sandbox: row.Ref(), State: api.StateCreating}, publicProblem(cause).Detail)
		} else {
			err = s.store.Forget(ctx, row.Ref())
		}
		if errors.Is(err, store.ErrConflict) {
			if current, err := s.store.Sandbox(ctx, row.ID); err == nil && current.State.HasVM() {
				return current, nil
			}
			return row, cause
		} else if err != nil {
			return row, cause
		}
		meter.decide()
	}
	if mayHold {
		s.release(row.Host, row.Ref())
	} else {
		_ = s.store.Nudge(ctx)
	}
	return row, cmp.Or(cause, notRunning(row))
}

// publicProblem is what a tenant may be told of err.
func publicProblem(err error) *api.Problem {
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		return problem
	}
	return api.Problemf(api.CodeInternal, "the control plane failed; its log has the cause")
}
