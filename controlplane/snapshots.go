package controlplane

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const keepPeriodic = 5

var snapshotID = regexp.MustCompile(`^` + store.SnapshotPrefix + `[a-z0-9]{20}$`)

// CreateSnapshot returns once the snapshot is durable. The sandbox stops only while it is captured.
func (s *Service) CreateSnapshot(ctx context.Context, caller Caller, id string, create api.CreateSnapshot) (api.Snapshot, error) {
	return s.createSnapshot(ctx, caller, id, create.Name, caller.attempt("snapshot", id, create))
}

func (s *Service) createSnapshot(ctx context.Context, caller Caller, id, name string, attempt store.Attempt) (api.Snapshot, error) {
	if err := checkSnapshotName(name); err != nil {
		return api.Snapshot{}, err
	}
	subject, err := s.branch(ctx, caller, id, "snapshotted", attempt, func(row store.Sandbox) (string, error) {
		snapshot, err := s.store.BeginSnapshot(ctx, row, name, attempt)
		return snapshot.ID, err
	})
	if err != nil {
		return api.Snapshot{}, err
	}
	snapshot, err := s.ownedSnapshot(ctx, caller, subject)
	if err == nil {
		snapshot, err = s.finishSnapshot(s.outlast(ctx), snapshot)
	}
	return describeSnapshot(snapshot), err
}

// ReplaceSnapshot is CreateSnapshot, except that an earlier one with the name gives that up, once the new one is durable.
func (s *Service) ReplaceSnapshot(ctx context.Context, caller Caller, id, name string) (api.Snapshot, error) {
	// Whichever try spends the key, a repeat finds its snapshot at the first.
	attempt := caller.attempt("snapshot", id, api.CreateSnapshot{Name: name})
	snapshot, err := s.createSnapshot(ctx, caller, id, name, attempt)
	if api.CodeOf(err) != api.CodeSnapshotExists {
		return snapshot, err
	}
	if snapshot, err = s.createSnapshot(ctx, caller, id, "", attempt); err == nil {
		snapshot.Name, err = name, s.store.NameSnapshot(s.life, id, snapshot.ID, name)
	}
	return snapshot, err
}

func checkSnapshotName(name string) error {
	if name != strings.TrimSpace(name) || utf8.RuneCountInString(name) > 128 {
		return invalid("a snapshot's name cannot start or end with a space, or have over 128 characters")
	}
	return checkText("name", name)
}

// branch calls record for a sandbox that is between steps, and returns what that made,
// or what an earlier attempt did.
func (s *Service) branch(ctx context.Context, caller Caller, id, doing string, attempt store.Attempt, record func(store.Sandbox) (string, error)) (string, error) {
	for {
		row, err := s.owned(ctx, caller, id)
		if err = cmp.Or(err, refuseVolumes(row, doing)); err != nil {
			return "", err
		}
		if attempt.Key != "" {
			if earlier, err := s.store.Recall(ctx, attempt); !errors.Is(err, store.ErrNotFound) {
				return earlier.Subject, err
			}
		}
		switch {
		case slow(row):
			_, err = s.await(ctx, row)
		case row.State == api.StatePausing || row.State == api.StateWaking:
			_, err = s.finish(row)
		case row.State.HasVM() || row.State == api.StateSuspended:
			var subject string
			if subject, err = record(row); err == nil {
				return subject, nil
			}
		default:
			err = notRunning(row)
		}
		if err != nil && !errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrRepeated) && api.CodeOf(err) != api.CodeOvertaken {
			return "", err
		}
	}
}

// finishSnapshot may run for one snapshot in several places at once. One that fails
// is deleted, unless it is a fork's, whose sandboxes are running from it.
func (s *Service) finishSnapshot(ctx context.Context, snapshot store.Snapshot) (_ store.Snapshot, err error) {
	if snapshot.State == store.Stored {
		return snapshot, nil
	}
	defer snapshotting.since(time.Now(), &err)
	defer s.beat(snapshot.ID)()
	key, err := s.snapshotKey(ctx, snapshot.Project)
	if err == nil {
		err = s.captureInPassing(ctx, snapshot)
	}
	if err == nil {
		var stored store.Snapshot
		if stored, err = s.storeSnapshot(ctx, snapshot, key); err == nil && !stored.Listed && stored.Kind != store.KindFork {
			return stored, errAbandoned
		} else if err == nil {
			return stored, nil
		}
	}
	switch {
	case ctx.Err() != nil:
		return snapshot, errStopping
	case errors.Is(err, store.ErrConflict):
		return snapshot, api.Problemf(api.CodeSnapshotNotFound, "snapshot %s was deleted while it was taken", snapshot.ID)
	case snapshot.Kind == store.KindPeriodic && api.CodeOf(err) != api.CodeOvertaken:
		_ = s.store.NoteEvent(ctx, snapshot.Sandbox.ID, "a periodic snapshot failed: "+publicProblem(err).Detail)
	}
	_ = s.store.Unlist(ctx, snapshot.ID, true)
	return snapshot, err
}

// captureInPassing lets the sandbox go on as it was.
func (s *Service) captureInPassing(ctx context.Context, snapshot store.Snapshot) error {
	err := s.capture(ctx, hostapi.Capture{}, snapshot)
	if code := api.CodeOf(err); code == api.CodeStaleGeneration || code == api.CodeSandboxNotRunning {
		return api.Problemf(api.CodeOvertaken, "sandbox %s was suspended, or its VM ended, before it could be captured", snapshot.Sandbox.ID)
	}
	return err
}

// takeSnapshots begins the periodic ones that are due, and takes over those that nobody is finishing.
func (s *Service) takeSnapshots(ctx context.Context) error {
	due, dueErr := s.store.BeginPeriodicSnapshots(ctx)
	left, leftErr := s.store.AdoptSnapshots(ctx, interruptedAfter)
	for _, snapshot := range append(due, left...) {
		s.inBackground(snapshot.ID, func() {
			if _, err := s.finishSnapshot(s.life, snapshot); err != nil {
				s.log.Warn("a snapshot was not stored", "snapshot", snapshot.ID, "sandbox", snapshot.Sandbox.ID, "error", err)
			}
		})
	}
	return errors.Join(dueErr, leftErr)
}

// Snapshots returns a page of one sandbox's snapshots, or with "" of the project's.
func (s *Service) Snapshots(ctx context.Context, caller Caller, sandbox, cursor string, limit int) (api.Page[api.Snapshot], error) {
	return s.SnapshotsCalled(ctx, caller, sandbox, "", cursor, limit)
}

// SnapshotsCalled is Snapshots, for those with a name or an id unless that is "".
func (s *Service) SnapshotsCalled(ctx context.Context, caller Caller, sandbox, name, cursor string, limit int) (page api.Page[api.Snapshot], err error) {
	before := newest()
	err = cmp.Or(readCursor(cursor, &before), checkText("name", name))
	if err == nil && sandbox != "" {
		_, err = s.owned(ctx, caller, sandbox)
	}
	if err != nil {
		return page, err
	}
	rows, err := s.store.Snapshots(ctx, caller.Project, sandbox, name, before.At, before.ID, limit+1)
	return describePage(rows, limit, func(last store.Snapshot) any { return moment{last.CreatedAt, last.ID} }, describeSnapshot), err
}

// Snapshot describes one of the caller's snapshots.
func (s *Service) Snapshot(ctx context.Context, caller Caller, id string) (api.Snapshot, error) {
	snapshot, err := s.ownedSnapshot(ctx, caller, id)
	return describeSnapshot(snapshot), err
}

// DeleteSnapshot leaves its data for as long as a sandbox needs it.
func (s *Service) DeleteSnapshot(ctx context.Context, caller Caller, id string) error {
	if _, err := s.ownedSnapshot(ctx, caller, id); err != nil {
		return err
	}
	return s.store.Unlist(ctx, id, false)
}

func (s *Service) ownedSnapshot(ctx context.Context, caller Caller, id string) (store.Snapshot, error) {
	snapshot, err := store.Snapshot{}, store.ErrNotFound
	if snapshotID.MatchString(id) {
		snapshot, err = s.store.Snapshot(ctx, id)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && (snapshot.Project != caller.Project || !snapshot.Listed) {
		return store.Snapshot{}, api.Problemf(api.CodeSnapshotNotFound, "this project has no snapshot %q", id)
	}
	return snapshot, err
}

func requireReady(snapshot store.Snapshot) error {
	if snapshot.State != store.Stored {
		return api.Problemf(api.CodeUnavailable, "snapshot %s is still being taken; try again shortly", snapshot.ID)
	}
	return nil
}

func describeSnapshot(row store.Snapshot) api.Snapshot {
	ready := row.State == store.Stored
	return api.Snapshot{
		ID: row.ID, Name: row.Name, Sandbox: row.Sandbox.ID, Ready: ready, Periodic: row.Kind == store.KindPeriodic, DiskOnly: ready && row.Class == "",
		Template: row.Shape.TemplateName(), Resources: row.Shape.Resources, StoredBytes: row.StoredBytes, CreatedAt: row.CreatedAt.In(time.UTC),
	}
}
