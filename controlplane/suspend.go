package controlplane

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// SuspendSandbox returns once a sandbox's snapshot is durable and its slot is free. If
// that fails, the sandbox goes on as it was.
func (s *Service) SuspendSandbox(ctx context.Context, caller Caller, id string, suspend api.Suspend) (api.Sandbox, error) {
	return s.ask(ctx, caller, id, suspend, intent{goal: api.StateSuspended, joins: true, begin: func(ctx context.Context, row store.Sandbox, subject string) (store.Sandbox, error) {
		if !row.State.HasVM() {
			return row, notRunning(row)
		}
		return s.beginSuspend(ctx, row, "a caller suspended it", store.Plan{DiskOnly: suspend.DiskOnly, Subject: subject}, "")
	}})
}

func (s *Service) beginSuspend(ctx context.Context, row store.Sandbox, reason string, plan store.Plan, source string) (store.Sandbox, error) {
	if plan.Before = goalOf(row); row.State == api.StateSuspending {
		plan.Before = row.Plan.Before
	}
	return s.store.BeginStep(ctx, row, api.StateSuspending, reason, plan, source)
}

// beginUnpark collects what a host saved as it ended a VM. One that was running wakes again.
func (s *Service) beginUnpark(ctx context.Context, row store.Sandbox, reason string) (store.Sandbox, error) {
	plan := store.Plan{ParkedAt: s.parkedAt(ctx, row)}
	if goalOf(row) == api.StateRunning {
		plan.Wake = &store.Wake{WaitSeconds: new(defaultWait.Seconds())}
	}
	return s.store.BeginStep(ctx, row, api.StateSuspending, reason, plan, "")
}

// parkedAt is when the sandbox's usage stopped, which can be days before anyone hears of it. It is now if the host does not say.
func (s *Service) parkedAt(ctx context.Context, row store.Sandbox) time.Time {
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	inventory, _ := s.fleet.Slots(row.Host).Inventory(ctx, 0)
	for _, slot := range inventory.Slots {
		if slot.Sandbox == row.Ref() && !slot.EndedAt.IsZero() {
			return slot.EndedAt
		}
	}
	return time.Now()
}

// unpark is for whoever learns of a parked VM in passing.
func (s *Service) unpark(ctx context.Context, sandbox hostapi.Sandbox, reason string) error {
	row, err := s.store.Sandbox(ctx, sandbox.ID)
	if err != nil || row.Ref() != sandbox || !row.State.HasVM() || row.State == api.StateSuspending {
		return err
	}
	if row, err = s.beginUnpark(ctx, row, reason); err == nil {
		s.finishLater(row)
	} else if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}

func (s *Service) finishSuspend(ctx context.Context, row store.Sandbox) (store.Sandbox, error) {
	var snapshot store.Snapshot
	var err error
	if row.Plan.Before == api.StateFailed {
		snapshot, err = s.storeRemains(ctx, row)
	} else {
		snapshot, err = s.storeStep(ctx, row, true)
	}
	switch code := api.CodeOf(err); {
	case errors.Is(err, store.ErrConflict) || code == api.CodeStaleGeneration:
		return row, store.ErrConflict
	case code == api.CodeSandboxNotRunning && row.Plan.Before == api.StateFailed:
		// Its disk is gone, which leaves its last snapshot.
		row.Plan.Wake.Rewind = true
		return s.continueWake(ctx, row, api.StateFailed)
	case code == api.CodeSandboxNotRunning:
		_ = s.markLost(ctx, store.Placement{Sandbox: row.Ref(), State: row.State}, err.Error())
		return row, store.ErrConflict
	case err != nil && row.Plan.Before == "":
		if s.life.Err() == nil {
			_ = s.store.NoteFailure(ctx, row, publicProblem(err))
		}
		return row, err
	case err != nil:
		return row, s.undo(ctx, row, row.Plan.Before, "suspended", err)
	}

	reason := row.Reason
	if snapshot.Class == "" && row.Source == "" {
		if !row.Plan.DiskOnly && row.Plan.Before != api.StateFailed {
			reason += "; its agent did not answer, so its processes were ended"
		}
		if snapshot.Unflushed {
			reason += "; its disk has what it had synced"
		}
	}
	suspended, err := s.store.MarkSuspended(ctx, row, snapshot.ID, reason)
	if err != nil {
		return row, err
	}
	s.release(row.Host, row.Ref())
	return suspended, nil
}

// storeRemains is storeStep for a failed sandbox. That has its memory too if its host was only out of reach.
func (s *Service) storeRemains(ctx context.Context, row store.Sandbox) (store.Snapshot, error) {
	if gone, err := s.outwaitLease(ctx, row); gone || err != nil {
		return store.Snapshot{}, cmp.Or(err, errHostGone)
	}
	snapshot, err := s.storeStep(ctx, row, true)
	if api.CodeOf(err) == api.CodeSandboxNotRunning && !row.Plan.DiskOnly {
		row.Plan.DiskOnly = true
		return s.storeStep(ctx, row, true)
	}
	return snapshot, err
}

// storeStep stops the VM, and makes its volumes durable, and with whole the rest of it.
// It returns the first of the step's snapshots.
func (s *Service) storeStep(ctx context.Context, row store.Sandbox, whole bool) (store.Snapshot, error) {
	// First, so that no VM is stopped for nothing while Vault is down.
	key, err := s.snapshotKey(ctx, row.Project)
	if err != nil {
		return store.Snapshot{}, err
	}
	planned, err := s.store.PlanSnapshots(ctx, row, whole)
	if err != nil {
		return store.Snapshot{}, err
	}
	capture := hostapi.Capture{StopAt: row.Step, DiskOnly: row.Plan.DiskOnly, OrDisk: row.Plan.OrDisk}
	if err := s.capture(ctx, capture, planned...); err != nil {
		return store.Snapshot{}, err
	}
	var stores errgroup.Group
	for i := range planned {
		stores.Go(func() (err error) {
			planned[i], err = s.storeSnapshot(ctx, planned[i], key)
			return err
		})
	}
	err = stores.Wait()
	return planned[0], err
}
