package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// InsertBrood records the intent to fork, if the parent is as the caller saw it. Each
// child is a copy of the model, and its changes are logged under its own id.
func (s *Store) InsertBrood(ctx context.Context, parent, model Sandbox, count int, attempt Attempt, changes []Change) error {
	return s.keyed(ctx, attempt, model.Brood, func(tx pgx.Tx) error {
		snapshot, err := snapshotOf(ctx, tx, parent, NewID(SnapshotPrefix), KindFork)
		if err != nil {
			return err
		}
		model.Source = snapshot.ID
		for range count {
			model.ID = NewID("s")
			if _, err := insertSandbox(ctx, tx, model, Attempt{}); err != nil {
				return err
			}
			for _, change := range changes {
				change.Sandbox = model.ID
				if err := change.record(ctx, tx); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Brood lists the sandboxes of one fork.
func (s *Store) Brood(ctx context.Context, brood string) ([]Sandbox, error) {
	return all[Sandbox](ctx, s.db, `SELECT`+sandboxColumns+`FROM sandboxes WHERE brood = $1 AND brood <> '' ORDER BY position`, brood)
}

// unborn locks a brood's rows in one order, so that its birth and its end cannot cross.
const unborn = ` WITH unborn AS (SELECT id, slot_job FROM sandboxes WHERE brood = $1 AND brood <> '' AND state = 'creating' ORDER BY id FOR UPDATE) `

// MarkBorn lets all of a brood run, unless one of them still has no slot.
func (s *Store) MarkBorn(ctx context.Context, brood string) error {
	return s.exec(ctx, unborn+`
		UPDATE sandboxes SET state = 'waking', expires_at = now() + nullif(ttl, '0'),`+progressed+`
		WHERE id IN (SELECT id FROM unborn) AND NOT EXISTS (SELECT FROM unborn WHERE slot_job = '')`, brood)
}

// AbandonBrood ends a fork that has not been born, and returns the rows that it ended.
// Those that the caller has been told of fail. The others are forgotten, with their key.
func (s *Store) AbandonBrood(ctx context.Context, brood, reason string) ([]Sandbox, error) {
	return all[Sandbox](ctx, s.db, unborn+`, failed AS (
			UPDATE sandboxes SET state = 'failed', reason = $2, source_id = NULL, snapshot_id = NULL, slot_job = '',`+progressed+`
			WHERE id IN (SELECT id FROM unborn) AND announced RETURNING *
		), gone AS (
			DELETE FROM sandboxes WHERE id IN (SELECT id FROM unborn) AND NOT announced RETURNING *
		), freed AS (
			DELETE FROM idempotency_keys WHERE subject = $1 AND EXISTS (SELECT FROM gone)
		), retired AS (
			UPDATE slots SET state = 'retired' WHERE job IN (SELECT slot_job FROM unborn)
		)
		SELECT`+sandboxColumns+`FROM (TABLE failed UNION ALL TABLE gone) ended`, brood, reason)
}
