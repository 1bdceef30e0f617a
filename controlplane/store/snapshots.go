package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
)

// The kinds and the states of a Snapshot that callers tell apart.
const (
	KindPeriodic = "periodic"
	KindFork     = "fork"
	KindTemplate = "template"

	Capturing = "capturing"
	Stored    = "stored"
)

// SnapshotPrefix starts every snapshot's id, which has 20 characters more.
const SnapshotPrefix = "snap"

// Snapshot is a snapshot's row. Its fields are in the order of snapshotColumns.
type Snapshot struct {
	ID          string
	Project     ProjectID
	Kind, State string
	Listed      bool
	Name        string
	// Sandbox is what it was taken of.
	Sandbox      hostapi.Sandbox
	Host, Parent string
	// Drive is a volume's, and otherwise -1.
	Drive int
	// Class is "" if it has no memory.
	Class       string
	Unflushed   bool
	Shape       task.Shape
	Env         map[string]string
	Root        string
	StoredBytes int64
	CreatedAt   time.Time
}

const (
	snapshotColumns = ` id, project_id, kind, state, listed, name, jsonb_build_object('id', sandbox_id, 'generation', generation),
		host, parent_id, drive, class, unflushed, shape, env, egress_root, stored_bytes, created_at `
	// An insertSnapshot's values end with ofSandbox, from the sandbox s.
	insertSnapshot = ` INSERT INTO snapshots (id, kind, listed, name, volume_id, drive, parent_id, project_id, sandbox_id, generation, step, host, shape, env, egress_root) `
	ofSandbox      = ` s.project_id, s.id, s.generation, s.step, s.host, s.shape - 'hosts', s.env, s.egress_root `
	newSnapshotID  = ` '` + SnapshotPrefix + `' || left(md5(gen_random_uuid()::text), 20) `
)

// snapshotOf is the snapshot that a sandbox is, if it is suspended, and otherwise a new one to take.
func snapshotOf(ctx context.Context, tx pgx.Tx, seen Sandbox, id, kind string) (Snapshot, error) {
	if seen.State == api.StateSuspended {
		return one[Snapshot](ctx, tx, ErrConflict, `SELECT`+snapshotColumns+`FROM snapshots
			WHERE id = (SELECT snapshot_id FROM sandboxes WHERE`+asSeen+`FOR SHARE)`, seen.seen()...)
	}
	return one[Snapshot](ctx, tx, ErrConflict, insertSnapshot+`SELECT $4, $5, false, '', '', -1, coalesce(s.snapshot_id, ''),`+ofSandbox+`
		FROM sandboxes s WHERE`+asSeen+`FOR SHARE RETURNING`+snapshotColumns, seen.seen(id, kind)...)
}

// BeginSnapshot records a named snapshot of a sandbox, if that is as the caller saw it.
func (s *Store) BeginSnapshot(ctx context.Context, seen Sandbox, name string, attempt Attempt) (snapshot Snapshot, err error) {
	id := NewID(SnapshotPrefix)
	if seen.State == api.StateSuspended {
		id = seen.Snapshot
	}
	err = s.keyed(ctx, attempt, id, func(tx pgx.Tx) error {
		if snapshot, err = snapshotOf(ctx, tx, seen, id, "named"); err != nil {
			return err
		}
		taken := api.Problemf(api.CodeSnapshotExists, "sandbox %s has not run since snapshot %s was taken; use that one", seen.ID, id)
		snapshot, err = one[Snapshot](ctx, tx, taken, `UPDATE snapshots SET listed = true, name = $2 WHERE id = $1 AND NOT listed RETURNING`+snapshotColumns, id, name)
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.ConstraintName == "snapshots_by_name" {
			return api.Problemf(api.CodeSnapshotExists, "sandbox %s has a snapshot named %q; delete it, or choose another name", seen.ID, name)
		}
		return err
	})
	return snapshot, err
}

// Snapshot finds a row whatever its project, and whether or not it is listed.
func (s *Store) Snapshot(ctx context.Context, id string) (Snapshot, error) {
	return one[Snapshot](ctx, s.db, ErrNotFound, `SELECT`+snapshotColumns+`FROM snapshots WHERE id = $1`, id)
}

// SnapshotOfSandbox finds a listed one by its id, or else by its name.
func (s *Store) SnapshotOfSandbox(ctx context.Context, sandbox, idOrName string) (Snapshot, error) {
	return one[Snapshot](ctx, s.db, ErrNotFound, `SELECT`+snapshotColumns+`FROM snapshots
		WHERE sandbox_id = $1 AND listed AND $2 IN (id, name) ORDER BY id = $2 DESC`, sandbox, idOrName)
}

// Snapshots lists a project's, or one sandbox's, newest first from just before the given one.
func (s *Store) Snapshots(ctx context.Context, project ProjectID, sandbox, name string, before time.Time, beforeID string, limit int) ([]Snapshot, error) {
	return all[Snapshot](ctx, s.db, `SELECT`+snapshotColumns+`FROM snapshots
		WHERE project_id = $1 AND listed AND $2 IN ('', sandbox_id) AND $6 IN ('', name, id) AND (created_at, id) < ($3, $4)
		ORDER BY created_at DESC, id DESC LIMIT $5`, project, sandbox, before, beforeID, limit, name)
}

// NameSnapshot gives a snapshot a name, which it takes from any other of its sandbox.
func (s *Store) NameSnapshot(ctx context.Context, sandbox, id, name string) error {
	return explain(pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		var batch pgx.Batch
		batch.Queue(`SELECT FROM sandboxes WHERE id = $1 FOR NO KEY UPDATE`, sandbox)
		batch.Queue(`UPDATE snapshots SET name = '' WHERE sandbox_id = $1 AND name = $2 AND listed`, sandbox, name)
		batch.Queue(`UPDATE snapshots SET name = $2 WHERE id = $1`, id, name)
		return tx.SendBatch(ctx, &batch).Close()
	}))
}

// MarkCaptured records that the snapshots of one capture are on their host.
func (s *Store) MarkCaptured(ctx context.Context, ids []string, described hostapi.Snapshot) error {
	return s.exec(ctx, `
		UPDATE snapshots SET state = 'captured', class = CASE kind WHEN 'volume' THEN '' ELSE $2 END, unflushed = $3
		WHERE id = ANY ($1) AND state = 'capturing'`, ids, described.Class, described.Unflushed)
}

// MarkStored records that a snapshot is durable. One that was taken in passing becomes
// its sandbox's latest, unless that has moved on. Only the last few periodic ones stay listed.
func (s *Store) MarkStored(ctx context.Context, id string, bytes int64, keepPeriodic int) (Snapshot, error) {
	return one[Snapshot](ctx, s.db, ErrConflict, `
		WITH n AS (
			UPDATE snapshots SET state = 'stored', stored_bytes = greatest(stored_bytes, $2) WHERE id = $1 RETURNING *
		), latest AS (
			UPDATE sandboxes s SET snapshot_id = n.id FROM n
			WHERE s.id = n.sandbox_id AND s.generation = n.generation AND n.kind IN ('named', 'periodic', 'fork', 'template') AND s.state IN ('running', 'paused')
				AND NOT EXISTS (SELECT FROM snapshots WHERE id = s.snapshot_id AND position > n.position)
		), outdated AS (
			UPDATE snapshots SET listed = false WHERE id IN (
				SELECT o.id FROM snapshots o, n WHERE n.kind = 'periodic' AND o.sandbox_id = n.sandbox_id AND o.kind = 'periodic' AND o.listed
					AND o.position < n.position ORDER BY o.position DESC OFFSET $3 - 1)
		)
		SELECT`+snapshotColumns+`FROM n`, id, bytes, keepPeriodic)
}

// Unlist deletes a snapshot as far as callers can see. With failed set, its idempotency key is freed.
func (s *Store) Unlist(ctx context.Context, id string, failed bool) error {
	return s.exec(ctx, `
		WITH gone AS (UPDATE snapshots SET listed = false WHERE id = $1 AND NOT ($2 AND state = 'stored') RETURNING id)
		DELETE FROM idempotency_keys WHERE $2 AND subject IN (SELECT id FROM gone)`, id, failed)
}

// AdoptSnapshots takes over the snapshots that no step will finish, and that nobody
// has touched for idle. A fork leaves the storing of its own to this, which waits while its host is lost.
func (s *Store) AdoptSnapshots(ctx context.Context, idle time.Duration) ([]Snapshot, error) {
	return all[Snapshot](ctx, s.db, `
		UPDATE snapshots SET touched_at = now() WHERE state <> 'stored' AND touched_at < now() - $1::interval
			AND (listed OR kind = 'fork' AND state = 'captured' AND NOT EXISTS (SELECT FROM hosts WHERE name = snapshots.host AND lost))
		RETURNING`+snapshotColumns, idle)
}
