package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// PlanSnapshots returns the snapshots that the step takes: one for each volume in the
// order of their drives, after one of the sandbox itself if whole is set.
func (s *Store) PlanSnapshots(ctx context.Context, seen Sandbox, whole bool) ([]Snapshot, error) {
	if err := s.exec(ctx, `
		WITH s AS (SELECT * FROM sandboxes WHERE`+asSeen+`), parts AS (
			SELECT 'suspend' AS kind, '' AS volume, -1 AS drive, snapshot_id AS parent FROM s WHERE $4
			UNION ALL SELECT 'volume', id, drive, snapshot_id FROM volumes WHERE sandbox_id = $1
		)
		`+insertSnapshot+`SELECT`+newSnapshotID+`, kind, false, '', volume, drive, coalesce(parent, ''),`+ofSandbox+`FROM s, parts ORDER BY volume
		ON CONFLICT DO NOTHING`, seen.seen(whole)...); err != nil {
		return nil, err
	}
	planned, err := all[Snapshot](ctx, s.db, `SELECT`+snapshotColumns+`FROM snapshots
		WHERE sandbox_id = $1 AND step = $2 AND kind IN ('suspend', 'volume') AND EXISTS (SELECT FROM sandboxes WHERE`+asSeen+`)
			AND (kind = 'suspend' OR volume_id IN (SELECT id FROM volumes WHERE sandbox_id = $1))
		ORDER BY drive`, seen.seen()...)
	if err == nil && len(planned) == 0 {
		err = ErrConflict
	}
	return planned, err
}

// advanceVolumes makes a step's snapshots its volumes' content.
const advanceVolumes = `
	UPDATE volumes v SET snapshot_id = n.id, stored_at = n.created_at FROM snapshots n
	WHERE v.sandbox_id = $1 AND n.sandbox_id = $1 AND n.step = $2 AND n.volume_id = v.id AND n.kind = 'volume' AND n.state = 'stored'`

// MarkSuspended makes the step's snapshots the sandbox, and gives up its slot. The new
// generation fences off its VM.
func (s *Store) MarkSuspended(ctx context.Context, seen Sandbox, snapshot, reason string) (row Sandbox, err error) {
	err = pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if row, err = one[Sandbox](ctx, tx, ErrConflict, `
			WITH stored AS (
				UPDATE sandboxes SET state = 'suspended', snapshot_id = $4, reason = $5, plan = $6,`+progressed+`,`+leavingItsHost+`
				WHERE`+asSeen+`AND EXISTS (SELECT FROM snapshots WHERE id = $4 AND state = 'stored') RETURNING *
			), ended AS (SELECT * FROM stored WHERE NOT plan ? 'wake'),`+spendItsKey+`SELECT`+sandboxColumns+`FROM stored`,
			seen.seen(snapshot, reason, Plan{Idle: seen.Plan.Idle, Wake: seen.Plan.Wake, Subject: seen.Plan.Subject})...); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, advanceVolumes, seen.ID, seen.Step); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `UPDATE slots SET state = 'retired' WHERE job = $1`, seen.SlotJob)
		return err
	})
	return row, explain(err)
}

const (
	rememberingItsHost = ` past_hosts = CASE WHEN host = '' OR host = ANY (past_hosts) THEN past_hosts ELSE past_hosts || host END `
	leavingItsHost     = ` generation = generation + 1, slot_job = '', host = '',` + rememberingItsHost
)

// BeginRestore asks for a slot for next's Source, with its Pool, Shape, Host, Step, Plan,
// Reason and wait.
func (s *Store) BeginRestore(ctx context.Context, seen, next Sandbox) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		UPDATE sandboxes SET state = 'restoring', generation = generation + 1, slot_job = '',`+progressed+`,`+rememberingItsHost+`,
			source_id = $4, pool = $5, shape = $6, host = $7, step = $8, plan = $9, reason = $10, deadline = $11, patient = $12
		WHERE`+asSeen+`RETURNING`+sandboxColumns,
		seen.seen(next.Source, next.Pool, next.Shape, next.Host, next.Step, next.Plan, next.Reason, next.Deadline, next.Patient)...)
}
