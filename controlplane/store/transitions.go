package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// InsertSandbox records the intent to create, together with the attempt's key if
// it has one, and the grant of its network if it has one. ErrConflict means that the
// key is taken, and nothing was recorded.
func (s *Store) InsertSandbox(ctx context.Context, row Sandbox, attempt Attempt, network *Change) (inserted Sandbox, err error) {
	if network == nil {
		return insertSandbox(ctx, s.db, row, attempt)
	}
	err = s.audited(ctx, network, func(tx pgx.Tx) (err error) {
		inserted, err = insertSandbox(ctx, tx, row, attempt)
		return err
	})
	return inserted, err
}

func insertSandbox(ctx context.Context, db querier, row Sandbox, attempt Attempt) (Sandbox, error) {
	return one[Sandbox](ctx, db, ErrConflict, `
		WITH fresh AS (
			INSERT INTO idempotency_keys (project_id, key, request_hash, subject) SELECT $2, $12, $13, $1 WHERE $12 <> ''
			ON CONFLICT DO NOTHING RETURNING 1
		)
		INSERT INTO sandboxes (id, project_id, state, pool, shape, env, metadata, user_id, host, deadline, patient, announced, network, settled_network,
			auto_wake, expires_at)
		SELECT $1, $2, 'creating', $3, $4, $5, $6, $7, $8, $9, $10, $11, $14, $14, $15, now() + nullif($16::interval, '0')
		WHERE $12 = '' OR EXISTS (SELECT FROM fresh)
		RETURNING`+sandboxColumns,
		row.ID, row.Project, row.Pool, row.Shape, orEmpty(row.Env), orEmpty(row.Metadata), row.UserID, row.Host,
		row.Deadline, row.Patient, row.Announced, attempt.Key, attempt.RequestHash, row.Network, row.AutoWake, row.TTL)
}

// Retarget points a create at another attempt. The new generation fences off
// whatever the last attempt may have claimed.
func (s *Store) Retarget(ctx context.Context, sandbox hostapi.Sandbox, host string) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		UPDATE sandboxes SET host = $3, generation = generation + 1, touched_at = now()
		WHERE id = $1 AND generation = $2 AND state = 'creating' RETURNING`+sandboxColumns,
		sandbox.ID, sandbox.Generation, host)
}

// MarkRunning completes a create, unless the sandbox has moved on or its slot has
// been retired.
func (s *Store) MarkRunning(ctx context.Context, sandbox hostapi.Sandbox, slot hostapi.Slot) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		WITH waiting AS (
			SELECT FROM sandboxes WHERE id = $1 AND generation = $2 AND state = 'creating' FOR UPDATE
		), claimed AS (
			UPDATE slots SET state = 'claimed' WHERE job = $3 AND state = 'spare' AND EXISTS (SELECT FROM waiting) RETURNING 1
		)
		UPDATE sandboxes SET state = 'running', slot_job = $3, hypervisor = $4, updated_at = now(), expires_at = expires_at + (now() - created_at)
		WHERE id = $1 AND EXISTS (SELECT FROM claimed) RETURNING`+sandboxColumns,
		sandbox.ID, sandbox.Generation, slot.Job, slot.Hypervisor)
}

// Forget removes a failed create that no caller knows of, and frees its key.
func (s *Store) Forget(ctx context.Context, sandbox hostapi.Sandbox) error {
	return s.change(ctx, `
		WITH gone AS (
			DELETE FROM sandboxes WHERE id = $1 AND generation = $2 AND state = 'creating' RETURNING id
		), freed AS (
			DELETE FROM idempotency_keys WHERE subject IN (SELECT id FROM gone)
		)
		SELECT FROM gone`, sandbox.ID, sandbox.Generation)
}

// retiringItsSlot ends a statement whose CTE "ended" returns slot_job.
const retiringItsSlot = `, retired AS (
		UPDATE slots SET state = 'retired' WHERE job IN (SELECT slot_job FROM ended)
	)
	SELECT FROM ended`

// MarkFailed records why a sandbox stopped, if it is still as the caller saw it.
func (s *Store) MarkFailed(ctx context.Context, seen Placement, reason string) error {
	return s.change(ctx, `
		WITH ended AS (
			UPDATE sandboxes SET state = 'failed', reason = $4, updated_at = now()
			WHERE id = $1 AND generation = $2 AND state = $3 RETURNING slot_job
		)`+retiringItsSlot, seen.ID, seen.Generation, seen.State, reason)
}

// deleting also supersedes the sandbox's policy, with none.
const deleting = ` state = 'deleting', network_version = network_version + 1, updated_at = now(), touched_at = now() `

// MarkDeleting records the intent to delete. ErrConflict means that it is deleted.
func (s *Store) MarkDeleting(ctx context.Context, id, reason string) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		UPDATE sandboxes SET`+deleting+`, reason = $2
		WHERE id = $1 AND state <> 'deleted' RETURNING`+sandboxColumns, id, reason)
}

// MarkDeleted completes a delete. The variables go, since they may be secrets.
func (s *Store) MarkDeleted(ctx context.Context, id string) error {
	return s.exec(ctx, `
		WITH ended AS (
			UPDATE sandboxes SET state = 'deleted', env = '{}', updated_at = now()
			WHERE id = $1 AND state = 'deleting' RETURNING slot_job
		)`+retiringItsSlot, id)
}

// Touch shows that a transition is still being worked on.
func (s *Store) Touch(ctx context.Context, id string) error {
	return s.exec(ctx, `UPDATE sandboxes SET touched_at = now() WHERE id = $1`, id)
}

// AdoptInterrupted takes over the transitions that nobody has touched for idle.
func (s *Store) AdoptInterrupted(ctx context.Context, idle time.Duration) ([]Sandbox, error) {
	return all[Sandbox](ctx, s.db, `
		UPDATE sandboxes SET touched_at = now()
		WHERE state IN ('creating', 'pausing', 'waking', 'deleting') AND touched_at < now() - $1::interval RETURNING`+sandboxColumns, idle)
}
