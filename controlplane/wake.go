package controlplane

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// WakeSandbox lets a paused sandbox run on, and gives a suspended or failed one a new VM.
func (s *Service) WakeSandbox(ctx context.Context, caller Caller, id string, wake api.Wake) (api.Sandbox, error) {
	return s.ask(ctx, caller, id, wake, s.waking("a caller woke it", store.Wake{Boot: wake.DiskOnly, WaitSeconds: wake.WaitSeconds}, func(store.Sandbox) error { return nil }))
}

// waking asks refuse before it records anything.
func (s *Service) waking(reason string, wake store.Wake, refuse func(store.Sandbox) error) intent {
	return intent{goal: api.StateRunning, joins: true, begin: func(ctx context.Context, row store.Sandbox, subject string) (store.Sandbox, error) {
		if err := refuse(row); err != nil {
			return row, err
		}
		if row.State.HasVM() {
			return s.store.BeginStep(ctx, row, api.StateWaking, reason, store.Plan{Subject: subject}, "")
		}
		return s.beginNewVM(ctx, row, reason, store.Plan{Wake: &wake, Subject: subject}, "")
	}}
}

// rouse makes a sandbox run for a call that needs its guest. Only a wake that is asked
// for brings back one that has failed.
func (s *Service) rouse(ctx context.Context, row store.Sandbox) (store.Sandbox, error) {
	return s.pursue(ctx, row, s.waking("a call needed it", store.Wake{}, func(row store.Sandbox) error {
		switch goal := goalOf(row); {
		case goal != api.StatePaused && goal != api.StateSuspended:
			return notRunning(row)
		case row.AutoWake:
			return nil
		case goal == api.StatePaused:
			return api.Problemf(api.CodeSandboxPaused, "sandbox %s is paused, and its auto_wake is off; wake it first", row.ID)
		default:
			return api.Problemf(api.CodeSandboxSuspended, "sandbox %s is suspended, and its auto_wake is off; wake it first", row.ID)
		}
	}), &once{}, false)
}

// beginNewVM records a step that ends in a VM made from source, or with "" from the
// sandbox as it is. Whatever it has on a host is stored first, so a failure loses nothing.
func (s *Service) beginNewVM(ctx context.Context, row store.Sandbox, reason string, plan store.Plan, source string) (store.Sandbox, error) {
	failed := row.State == api.StateFailed
	switch {
	case row.State.HasVM() || failed && row.SlotJob != "":
		if failed {
			if err := s.checkRescue(ctx, row, *plan.Wake, source); err != nil {
				return row, err
			}
		}
		plan.DiskOnly, plan.OrDisk = plan.Wake.Boot && source == "", true
		return s.beginSuspend(ctx, row, reason, plan, source)
	case failed || row.State == api.StateSuspended:
		next := row
		plan.Before, plan.Kept = row.State, row.Plan.Kept
		plan.Wake.Rewind = plan.Wake.Rewind || failed && !plan.Kept
		next.Step, next.Source, next.Plan, next.Reason = row.Step+1, source, plan, reason
		return s.beginRestore(ctx, row, next)
	default:
		return row, notRunning(row)
	}
}

// continueWake takes a step on from its suspend. If that fails, the sandbox is left as before.
func (s *Service) continueWake(ctx context.Context, row store.Sandbox, before api.State) (store.Sandbox, error) {
	next := row
	next.Plan = store.Plan{Before: before, Wake: row.Plan.Wake, Subject: row.Plan.Subject}
	if before == api.StateFailed {
		next.Plan.Left = store.Place{Host: row.Host, Job: row.SlotJob, Generation: row.Generation}
	}
	restoring, err := s.beginRestore(ctx, row, next)
	// A cluster that is only starting gets as long as a slot would.
	passing := api.CodeOf(err) == api.CodeUnavailable && time.Since(row.UpdatedAt) < defaultWait
	if passing {
		_ = s.store.NoteFailure(ctx, row, publicProblem(err))
	} else if err != nil && !errors.Is(err, store.ErrConflict) {
		err = s.undo(ctx, row, before, "woken", err)
	}
	return restoring, err
}

func (s *Service) beginRestore(ctx context.Context, row, next store.Sandbox) (store.Sandbox, error) {
	if next.Source = cmp.Or(next.Source, row.Snapshot); next.Source == "" {
		return row, api.Problemf(api.CodeSnapshotNotFound, "sandbox %s has neither a disk nor a snapshot to wake from", row.ID)
	}
	snapshot, err := s.store.Snapshot(ctx, next.Source)
	if errors.Is(err, store.ErrNotFound) {
		return row, store.ErrConflict
	} else if err != nil {
		return row, err
	}
	wake := *next.Plan.Wake
	wake.Boot = wake.Boot || snapshot.Class == ""
	next.Plan.Wake = &wake
	if next.Shape, err = resized(snapshot, wake.Resources); err != nil {
		return row, err
	}
	if err := s.place(ctx, &next, &snapshot, wake.Boot); err != nil {
		return row, err
	}
	if wake.Rewind {
		next.Reason += "; it goes back to snapshot " + snapshot.ID + ", of " + snapshot.CreatedAt.UTC().Format(time.RFC3339)
	}
	if wake.Boot {
		next.Reason += "; it boots, with none of its processes"
	}
	next.Deadline, next.Patient = waitFor(wake.WaitSeconds)
	return s.store.BeginRestore(ctx, row, next)
}

func (s *Service) finishRestore(ctx context.Context, row store.Sandbox) (store.Sandbox, error) {
	search := &search{Service: s, row: row}
	cause := search.run(ctx)
	if cause == nil {
		return judge(row, search.row)
	}
	err := s.undo(ctx, row, row.Plan.Before, "woken", cause)
	if search.mayHold && errors.Is(err, cause) {
		s.release(search.row.Host, search.row.Ref())
	}
	return row, err
}

// originOf says what a sandbox that is being restored wakes from.
func originOf(row store.Sandbox) api.Origin {
	switch {
	case row.State != api.StateRestoring:
		return ""
	case row.Plan.Wake.Rewind:
		return api.FromSnapshot
	case row.Plan.Wake.Boot:
		return api.FromDisk
	default:
		return api.FromMemory
	}
}
