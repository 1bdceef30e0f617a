package controlplane

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// intent is one lifecycle call.
type intent struct {
	// goal is the state that it ends in.
	goal api.State
	// joins is set if a step that leads to the goal does all that this call would.
	joins bool
	// begin records the step, with subject in its plan. store.ErrConflict means that
	// the row has changed.
	begin func(ctx context.Context, row store.Sandbox, subject string) (store.Sandbox, error)
}

// goalOf is the state that the row's step leads to.
func goalOf(row store.Sandbox) api.State {
	switch {
	case row.State == api.StatePausing:
		return api.StatePaused
	case row.State == api.StateWaking || row.State == api.StateRestoring || committed(row) && row.Plan.Wake != nil:
		return api.StateRunning
	case row.State == api.StateSuspending:
		return api.StateSuspended
	default:
		return row.State
	}
}

// committed reports whether the row's step must end before another can begin.
func committed(row store.Sandbox) bool {
	switch row.State {
	case api.StateRestoring:
		return true
	case api.StateSuspending:
		// Whether processes outlive a suspend without memory must not depend on a race.
		return row.Plan.Wake != nil || row.Plan.Before == "" || row.Plan.DiskOnly
	default:
		return row.State == api.StateSuspended && row.Plan.Wake != nil
	}
}

// slow reports whether the row's step is better waited for than worked on twice.
func slow(row store.Sandbox) bool { return committed(row) || row.State == api.StateSuspending }

// ask carries out a caller's lifecycle call. request is all that gives it its meaning.
func (s *Service) ask(ctx context.Context, caller Caller, id string, request any, in intent) (api.Sandbox, error) {
	row, err := s.owned(ctx, caller, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	once, err := s.once(ctx, caller.attempt(in.goal, id, request))
	if err != nil {
		return api.Sandbox{}, err
	}
	// The step spends the key itself. This is for a call that needed none, or joined another's.
	if row, err = s.pursue(ctx, row, in, once, caller.Async); err == nil && row.Plan.Subject != once.Subject {
		once.finish()
	}
	return describe(row), err
}

// pursue reads the key after the row, so that it cannot miss both the key's step and its end.
func (s *Service) pursue(ctx context.Context, row store.Sandbox, in intent, once *once, async bool) (_ store.Sandbox, err error) {
	for ; err == nil; err = cmp.Or(err, once.refresh(ctx)) {
		var next store.Sandbox
		underWay := goalOf(row) != row.State
		switch own := underWay && once.Subject != "" && row.Plan.Subject == once.Subject; {
		case once.Done && !own:
			// A late repeat must not undo what followed it.
			return s.store.Sandbox(ctx, row.ID)
		case own || in.joins && goalOf(row) == in.goal:
			if async || !underWay {
				return row, nil
			}
			return s.join(ctx, row)
		case committed(row):
			row, err = s.await(ctx, row)
			continue
		}
		switch next, err = in.begin(ctx, row, once.Subject); {
		case errors.Is(err, store.ErrConflict):
			row, err = s.store.Sandbox(ctx, row.ID)
		case err == nil && async:
			s.finishLater(next)
			return next, nil
		case err == nil:
			return s.finishFor(ctx, next)
		}
	}
	return row, err
}

// join sees a step that another call began to its end.
func (s *Service) join(ctx context.Context, seen store.Sandbox) (store.Sandbox, error) {
	row, err := s.await(ctx, seen)
	if err == nil {
		row, err = judge(seen, row)
	}
	if err != nil {
		return row, err
	}
	return s.finishFor(ctx, row)
}

// await waits out a slow step. If its replica has died, the leader takes it over.
func (s *Service) await(ctx context.Context, seen store.Sandbox) (row store.Sandbox, err error) {
	row = seen
	for pause := 10 * time.Millisecond; err == nil && slow(row) && row.Step == seen.Step; pause = min(pause+pause/4, 500*time.Millisecond) {
		if row.Plan.Failure != nil {
			return row, row.Plan.Failure
		}
		if !beacon.Sleep(ctx, pause) {
			return row, context.Cause(ctx)
		}
		row, err = s.store.Sandbox(ctx, seen.ID)
	}
	return row, err
}

// judge says what became of the step that a sandbox was seen in.
func judge(seen, row store.Sandbox) (store.Sandbox, error) {
	switch {
	case row.Step == seen.Step:
		return row, nil
	case row.Step == seen.Step+1 && row.Plan.Failure != nil && slow(seen):
		return row, row.Plan.Failure
	case row.State == api.StateFailed || row.State == api.StateDeleting || row.State == api.StateDeleted:
		return row, notRunning(row)
	case goalOf(row) == goalOf(seen) && seen.Plan.Wake == nil && !slow(row):
		return row, nil
	default:
		return row, api.Problemf(api.CodeOvertaken, "a later call overtook this one, and sandbox %s is %s", row.ID, row.State)
	}
}

// finish takes a recorded step to its end, whatever becomes of the caller. It may run
// for one step in several places at once.
func (s *Service) finish(row store.Sandbox) (store.Sandbox, error) { return s.finishFor(s.life, row) }

// finishFor is finish, under a request's id.
func (s *Service) finishFor(request context.Context, row store.Sandbox) (_ store.Sandbox, err error) {
	defer s.beat(row.ID)()
	for ctx := s.outlast(request); ; {
		var next store.Sandbox
		began := time.Now()
		switch {
		case row.State == api.StatePausing || row.State == api.StateWaking:
			next, err = s.finishStep(ctx, row)
		case row.State == api.StateSuspending:
			next, err = s.finishSuspend(ctx, row)
		case row.State == api.StateSuspended && row.Plan.Wake != nil:
			next, err = s.continueWake(ctx, row, api.StateSuspended)
		case row.State == api.StateRestoring:
			next, err = s.finishRestore(ctx, row)
		case row.State.HasVM() || row.State == api.StateSuspended:
			return row, nil
		default:
			return row, notRunning(row)
		}
		if timing, timed := timingOf[row.State]; timed {
			timing.since(began, &err)
		}
		if errors.Is(err, store.ErrConflict) {
			if next, err = s.store.Sandbox(ctx, row.ID); err == nil {
				next, err = judge(row, next)
			}
			if err == nil && next.Step == row.Step && next.State == row.State && next.Generation == row.Generation {
				err = api.Problemf(api.CodeUnavailable, "sandbox %s and its host disagree; try again shortly", row.ID)
			}
		}
		if err != nil {
			return row, err
		}
		row = next
	}
}

// beat keeps the leader from taking over the work on a sandbox, a fork or a snapshot.
func (s *Service) beat(id string) (stop func()) {
	ctx, stop := context.WithCancel(s.life)
	go func() {
		for beacon.Sleep(ctx, time.Second) {
			_ = s.store.Touch(s.life, id)
		}
	}()
	return stop
}

// undo gives a step up, puts the sandbox back as it was, and returns cause.
func (s *Service) undo(ctx context.Context, row store.Sandbox, before api.State, doing string, cause error) error {
	if s.life.Err() != nil {
		return errStopping
	}
	failure := publicProblem(cause)
	state := map[api.State]api.State{api.StateRunning: api.StateWaking, api.StatePaused: api.StatePausing}[before]
	if state == "" {
		state = before
	}
	undone, err := s.store.UndoStep(ctx, row, state, "it could not be "+doing+": "+failure.Detail, failure)
	if err != nil {
		return err
	}
	if undone.State.HasVM() {
		// If the host is out of reach, the leader carries on with this.
		_, _ = s.finishFor(ctx, undone)
	}
	return cause
}
