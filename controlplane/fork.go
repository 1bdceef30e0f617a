package controlplane

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// wakesAtOnce keeps a large fork from making its own guests miss their deadlines on a small host.
const wakesAtOnce = 4

// ForkSandbox makes copies of a sandbox with its memory. None of them runs until all have a slot.
func (s *Service) ForkSandbox(ctx context.Context, caller Caller, id string, fork api.Fork) ([]api.Sandbox, error) {
	attempt := caller.attempt("fork", id, fork)
	brood, err := s.branch(ctx, caller, id, "forked", attempt, func(parent store.Sandbox) (string, error) {
		model, changes, err := s.childOf(ctx, caller, parent, fork)
		if err != nil {
			return "", err
		}
		return model.Brood, s.store.InsertBrood(ctx, parent, model, cmp.Or(fork.Count, 1), attempt, changes)
	})
	if err != nil {
		return nil, err
	}
	rows, err := s.store.Brood(ctx, brood)
	switch {
	case err != nil:
	case len(rows) == 0:
		err = errAbandoned
	case caller.Async:
		s.finishLater(rows[0])
	case caller.IdempotencyKey != "":
		// The caller can come back for the answer, so hanging up does not cancel.
		rows, err = s.finishFork(s.outlast(ctx), brood)
	default:
		rows, err = s.finishFork(ctx, brood)
	}
	children := make([]api.Sandbox, len(rows))
	for i, row := range rows {
		children[i] = describe(row)
	}
	return children, err
}

// childOf describes each of a fork's sandboxes, and what its audit trail starts with.
func (s *Service) childOf(ctx context.Context, caller Caller, parent store.Sandbox, fork api.Fork) (child store.Sandbox, changes []store.Change, err error) {
	child = parent
	child.Brood, child.ForkedFrom, child.Reason = store.NewID("f"), parent.ID, "it was forked from "+parent.ID
	child.Announced, child.Plan, child.Metadata = caller.Async, store.Plan{}, maps.Clone(parent.Metadata)
	child.Deadline, child.Patient = waitFor(fork.WaitSeconds)
	if maps.Copy(child.Metadata, fork.Metadata); fork.TTLSeconds != nil {
		child.TTL = wholeSeconds(*fork.TTLSeconds)
	}
	if err := cmp.Or(checkMetadata(child.Metadata), s.bequeath(ctx, caller, parent, &child, fork.InheritCredentials)); err != nil {
		return child, nil, err
	}

	snapshot := store.Snapshot{Host: parent.Host}
	if parent.State == api.StateSuspended {
		if snapshot, err = s.store.Snapshot(ctx, parent.Snapshot); errors.Is(err, store.ErrNotFound) {
			err = store.ErrConflict
		}
		child.Plan.Wake = &store.Wake{Boot: snapshot.Class == ""}
	} else if host, _ := s.fleet.Host(parent.Host); !s.allOfClass(host.Class) {
		call, cancel := context.WithTimeout(ctx, hostTimeout)
		defer cancel()
		inventory, inventoryErr := s.fleet.Slots(parent.Host).Inventory(call, 0)
		if snapshot.Class = inventory.Class; inventoryErr != nil {
			err = hostFailure(parent.Host, inventoryErr, "try again shortly")
		}
	}
	if child.Shape.Hosts = ""; err == nil {
		err = s.place(ctx, &child, &snapshot, false)
	}

	changes = []store.Change{{Tenant: caller.Tenant, Actor: caller.KeyID, Action: "sandbox.fork", Detail: "from " + parent.ID, UserID: parent.UserID}}
	if len(child.Ancestors) > 0 {
		changes[0].Detail += ", sharing the credentials of " + asJSON(child.Ancestors)
	}
	return child, append(changes, grantsOf(caller, child)...), err
}

// bequeath decides which of the parent's credentials a child has.
func (s *Service) bequeath(ctx context.Context, caller Caller, parent store.Sandbox, child *store.Sandbox, inherit bool) (err error) {
	if child.Ancestors = nil; inherit {
		if child.Ancestors, err = s.store.HaveCredentials(ctx, append(slices.Clone(parent.Ancestors), parent.ID)); len(child.Ancestors) == 0 {
			child.Ancestors = nil
		} else if len(child.Ancestors) > vaultinject.MaxAncestors {
			err = api.Problemf(api.CodeTooLarge, "the forks would share the credentials of %d sandboxes, over the limit of %d", len(child.Ancestors), vaultinject.MaxAncestors)
		}
		return err
	}
	if parent.Network == nil {
		return nil
	}
	candidates, err := s.candidates(ctx, store.Owner{Tenant: caller.Tenant, UserID: parent.UserID, Sandbox: parent.ID}, parent.Network.Credentials)
	network := *parent.Network
	// Left listed, the name could fall back to a wider credential than the parent had.
	network.Credentials = slices.DeleteFunc(slices.Clone(network.Credentials), func(listed string) bool {
		found := narrowest(candidates, listed)
		return found == nil || found.Kind() == api.ScopeSandbox
	})
	child.Network = &network
	return err
}

// finishFork may run for one fork in several places at once.
func (s *Service) finishFork(ctx context.Context, brood string) (_ []store.Sandbox, err error) {
	defer s.beat(brood)()
	defer forking.since(time.Now(), &err)
	rows, err := s.store.Brood(ctx, brood)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(rows, func(row store.Sandbox) bool { return row.State == api.StateCreating }) {
		return rows, s.wakeBrood(rows)
	}
	if err = s.placeBrood(ctx, rows); err == nil {
		err = s.store.MarkBorn(s.life, brood)
	}
	if err != nil {
		return nil, s.abandonFork(brood, err)
	}
	if rows, err = s.store.Brood(s.life, brood); err != nil {
		return nil, err
	}
	return rows, s.wakeBrood(rows)
}

func (s *Service) placeBrood(ctx context.Context, rows []store.Sandbox) error {
	rows = slices.DeleteFunc(slices.Clone(rows), func(row store.Sandbox) bool { return !row.Placing() })
	if len(rows) == 0 {
		return nil
	}
	snapshot, err := s.store.Snapshot(ctx, rows[0].Source)
	if err == nil {
		err = s.captureInPassing(ctx, snapshot)
	}
	if err != nil {
		return err
	}
	searches, ctx := errgroup.WithContext(ctx)
	for _, row := range rows {
		searches.Go(func() error { return (&search{Service: s, row: row}).run(ctx) })
	}
	return searches.Wait()
}

// wakeBrood lets the commands of those that wait for it run. A failure deletes them all.
func (s *Service) wakeBrood(rows []store.Sandbox) error {
	if len(rows) == 0 {
		return errAbandoned
	}
	var wakes errgroup.Group
	wakes.SetLimit(wakesAtOnce)
	for i, row := range rows {
		if row.Step == 0 && row.State == api.StateWaking {
			wakes.Go(func() (err error) {
				rows[i], err = s.firstWake(row)
				return err
			})
		}
	}
	return wakes.Wait()
}

// firstWake lets a sandbox that was made from a snapshot run. If it does not, it is
// deleted with the rest of its fork, since the call that made it has failed.
func (s *Service) firstWake(row store.Sandbox) (store.Sandbox, error) {
	woken, cause := s.finish(row)
	if cause == nil || s.life.Err() != nil || row.Announced && row.Brood == "" {
		return woken, cause
	}
	if current, err := s.store.Sandbox(s.life, row.ID); err == nil && (current.Step > 0 || current.State == api.StateRunning) {
		// Somebody who knows of it has moved it on.
		return current, nil
	}
	doomed, _ := s.store.Disown(s.life, cmp.Or(row.Brood, row.ID), "the call that made it failed: "+publicProblem(cause).Detail)
	for _, row := range doomed {
		s.finishLater(row)
	}
	return woken, cause
}

// resumeFork takes over from a replica that died, as resumeCreate does.
func (s *Service) resumeFork(ctx context.Context, row store.Sandbox) error {
	keyed, err := s.store.HasKey(ctx, row.Brood)
	if err == nil && !keyed && !row.Announced {
		return s.abandonFork(row.Brood, errAbandoned)
	} else if err == nil {
		_, err = s.finishFork(ctx, row.Brood)
	}
	return err
}

func (s *Service) abandonFork(brood string, cause error) error {
	if s.life.Err() != nil {
		return errStopping
	}
	ended, err := s.store.AbandonBrood(s.life, brood, "its fork failed: "+publicProblem(cause).Detail)
	if err != nil || len(ended) == 0 || api.CodeOf(cause) == "" {
		// Another attempt may have got further, which a retry finds out.
		return errors.Join(errAbandoned, err, cause)
	}
	var releases errgroup.Group
	for _, row := range ended {
		releases.Go(func() error { s.release(row.Host, row.Ref()); return nil })
	}
	return cmp.Or(releases.Wait(), cause)
}
