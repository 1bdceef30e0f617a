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
		return api.Sandbox{}, err
	}
	return s.createStandard(ctx, caller, create, from)
}

// createStandard is for a request whose network has been checked.
func (s *Service) createStandard(ctx context.Context, caller Caller, create api.CreateSandbox, from *origin) (api.Sandbox, error) {
	if err := cmp.Or(checkCreate(create), checkAllPorts(create.AllPorts)); err != nil {
		return api.Sandbox{}, err
	}
	row, err := s.pastAttendants(ctx, caller.Project, create.Volumes, func() (store.Sandbox, error) { return s.recordCreate(ctx, caller, create, from) })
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
		s.finishLater(row)
		return describe(row), nil
	}
	if caller.IdempotencyKey != "" {
		// The caller can come back for the answer, so hanging up does not cancel.
		ctx = s.life
	}
	row, err = s.finishCreate(ctx, row)
	return describe(row), err
}

// recordCreate returns the earlier row for a repeated idempotency key.
func (s *Service) recordCreate(ctx context.Context, caller Caller, create api.CreateSandbox, from *origin) (store.Sandbox, error) {
	attempt := caller.attempt("create", create)
	row, err := s.planCreate(ctx, caller, create, from)
	if err == nil {
		var granted *store.Change
		if row.Network != nil {
			granted = new(networkChange(caller, row, "network.set", *row.Network))
		}
		if row, err = s.store.InsertSandbox(ctx, row, attempt, granted); !errors.Is(err, store.ErrConflict) {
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
	}
	if errors.Is(recallErr, store.ErrNotFound) {
		return row, err
	}
	return row, recallErr
}

var (
	errAbandoned = api.Problemf(api.CodeUnavailable, "another attempt at this call has just failed; try again")
	errStopping  = api.Problemf(api.CodeUnavailable, "this replica of the control plane is stopping; try again")
)

// finishCreate may run for one sandbox in several places at once.
func (s *Service) finishCreate(ctx context.Context, row store.Sandbox) (store.Sandbox, error) {
	defer s.beat(row.ID)()
	search := &search{Service: s, row: row}
	cause := search.run(ctx)
	return s.settleCreate(search.row, cause, search.mayHold)
}

// resumeCreate takes over from a replica that died. If the caller has neither the
// id nor a key, it saw only an error, and a sandbox would be one that nobody knows of.
func (s *Service) resumeCreate(ctx context.Context, row store.Sandbox) (store.Sandbox, error) {
	keyed, err := s.store.HasKey(ctx, row.ID)
	if err != nil {
		return row, err
	}
	if keyed || row.Announced {
		return s.finishCreate(ctx, row)
	}
	return s.settleCreate(row, errAbandoned, row.Host != "")
}

// settleCreate undoes a create that has not ended in a running sandbox.
func (s *Service) settleCreate(row store.Sandbox, cause error, mayHold bool) (store.Sandbox, error) {
	switch {
	case cause == nil && row.State == api.StateWaking:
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
