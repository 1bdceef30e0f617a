package store

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// InsertSandbox records the intent to create, together with the attempt's key, its
// volumes and its entries in the audit log. ErrConflict means that the key is taken or its
// snapshot has just gone, and nothing was recorded.
func (s *Store) InsertSandbox(ctx context.Context, row Sandbox, attempt Attempt, changes []Change) (inserted Sandbox, err error) {
	if len(changes) == 0 && len(row.Mounts) == 0 {
		return insertSandbox(ctx, s.db, row, attempt)
	}
	err = pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) (err error) {
		if inserted, err = insertSandbox(ctx, tx, row, attempt); err == nil {
			err = attachVolumes(ctx, tx, row)
		}
		for i := 0; err == nil && i < len(changes); i++ {
			err = changes[i].record(ctx, tx)
		}
		return err
	})
	return inserted, explain(err)
}

// insertSandbox does not wait for the disk unless the caller is to be told the id at once.
// The commit that precedes any other answer takes this one with it.
func insertSandbox(ctx context.Context, db querier, row Sandbox, attempt Attempt) (Sandbox, error) {
	return one[Sandbox](ctx, db, ErrConflict, `
		WITH fresh AS (
			INSERT INTO idempotency_keys (project_id, key, request_hash, subject) SELECT $2, $12, $13, $1 WHERE $12 <> ''
			ON CONFLICT DO NOTHING RETURNING 1
		)
		INSERT INTO sandboxes (id, project_id, state, pool, shape, env, metadata, user_id, host, deadline, patient, announced, network, settled_network,
			auto_wake, ttl, expires_at, on_expiry, idle_timeout, snapshot_interval, source_id, plan, mounts, egress_root, brood, forked_from, ancestors, reason, template_version, all_ports)
		SELECT $1, $2, 'creating', $3, $4, $5, $6, $7, $8, $9, $10, $11, $14, $14, $15, $16, now() + nullif($16::interval, '0'),
			$17, $18, $19, nullif($20, ''), $21, $22, $23, $24, $25, $26, $27, $28, $29
		FROM (SELECT CASE WHEN NOT $11 THEN set_config('synchronous_commit', 'off', true) END) unhurried
		WHERE $12 = '' OR EXISTS (SELECT FROM fresh)
		RETURNING`+sandboxColumns,
		row.ID, row.Project, row.Pool, row.Shape, orEmpty(row.Env), orEmpty(row.Metadata), row.UserID, row.Host,
		row.Deadline, row.Patient, row.Announced, attempt.Key, attempt.RequestHash, row.Network, row.AutoWake, row.TTL,
		cmp.Or(row.OnExpiry, api.ExpiryDelete), row.IdleTimeout, row.SnapshotInterval, row.Source, row.Plan, row.Mounts, row.Root, row.Brood, row.ForkedFrom, row.Ancestors, row.Reason, row.TemplateVersion, row.AllPorts)
}

// Retarget points a search for a slot at another attempt. The new generation fences off
// whatever the last attempt may have claimed.
func (s *Store) Retarget(ctx context.Context, sandbox hostapi.Sandbox, host string) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		UPDATE sandboxes SET host = $3, generation = generation + 1, touched_at = now()
		WHERE id = $1 AND generation = $2 AND`+placing+`RETURNING`+sandboxColumns,
		sandbox.ID, sandbox.Generation, host)
}

// MarkPlaced ends a search, unless the sandbox has moved on or its slot has been
// retired. One from a snapshot has yet to be woken, and one of a fork to be born.
func (s *Store) MarkPlaced(ctx context.Context, sandbox hostapi.Sandbox, slot hostapi.Slot, from api.Origin) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		WITH waiting AS (
			SELECT plan FROM sandboxes WHERE id = $1 AND generation = $2 AND`+placing+`FOR UPDATE
		), claimed AS (
			UPDATE slots SET state = 'claimed' WHERE job = $3 AND state = 'spare' AND EXISTS (SELECT FROM waiting) RETURNING 1
		), ended AS (SELECT plan FROM waiting, claimed),`+spendItsKey+`
		UPDATE sandboxes SET slot_job = $3, hypervisor = $4, snapshot_id = source_id, source_id = NULL,`+progressed+`,`+timersRestart+`,
			state = CASE WHEN source_id IS NULL THEN 'running' WHEN state = 'creating' AND brood <> '' THEN 'creating' ELSE 'waking' END,
			woke_from = $5, epoch = epoch + ($5 IN ('disk', 'snapshot'))::int, plan = plan - 'wake' - 'left',
			expires_at = CASE state WHEN 'creating' THEN now() + nullif(ttl, '0') ELSE expires_at END
		WHERE id = $1 AND EXISTS (SELECT FROM claimed) RETURNING`+sandboxColumns,
		sandbox.ID, sandbox.Generation, slot.Job, slot.Hypervisor, from)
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
			UPDATE sandboxes SET state = 'failed', reason = $4, source_id = NULL, plan = '{}', updated_at = now()
			WHERE id = $1 AND generation = $2 AND state = $3 RETURNING slot_job
		)`+retiringItsSlot, seen.ID, seen.Generation, seen.State, reason)
}

// deleting also overtakes the sandbox's step, and supersedes its policy with none.
const deleting = ` step = step + (state <> 'deleting')::int, state = 'deleting', network_version = network_version + 1,` + progressed

// MarkDeleting records the intent to delete. ErrConflict means that it is deleted.
func (s *Store) MarkDeleting(ctx context.Context, id, reason string) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		UPDATE sandboxes SET`+deleting+`, reason = $2
		WHERE id = $1 AND state <> 'deleted' RETURNING`+sandboxColumns, id, reason)
}

// Disown records the intent to delete a sandbox, or all of a fork, whose first wake has
// failed, and frees its key. It does nothing if another attempt has woken it.
func (s *Store) Disown(ctx context.Context, idOrBrood, reason string) ([]Sandbox, error) {
	const named = ` (id = $1 OR brood = $1 AND brood <> '') `
	return all[Sandbox](ctx, s.db, `
		WITH doomed AS (
			UPDATE sandboxes SET`+deleting+`, reason = $2 WHERE`+named+`AND state <> 'deleted'
				AND EXISTS (SELECT FROM sandboxes WHERE`+named+`AND step = 0 AND state IN ('waking', 'failed')) RETURNING *
		), freed AS (
			DELETE FROM idempotency_keys WHERE subject = $1 AND EXISTS (SELECT FROM doomed)
		)
		SELECT`+sandboxColumns+`FROM doomed`, idOrBrood, reason)
}

// MarkAllDeleting records the intent to delete each of a project's sandboxes that matches.
func (s *Store) MarkAllDeleting(ctx context.Context, project ProjectID, filter api.SandboxFilter, reason string) ([]Sandbox, error) {
	return all[Sandbox](ctx, s.db, `
		UPDATE sandboxes SET`+deleting+`, reason = $5
		WHERE project_id = $1 AND state <> 'deleted' AND ($2 = '' OR state = $2) AND ($3 = '' OR user_id = $3) AND`+labelled("$4")+`AND`+notAttendant+`
		RETURNING`+sandboxColumns, plannedAnew, project, filter.State, filter.UserID, orEmpty(filter.Metadata), reason)
}

// MarkDeleted completes a delete. The variables go, since they may be secrets.
func (s *Store) MarkDeleted(ctx context.Context, id string) error {
	return s.exec(ctx, `
		WITH ended AS (
			UPDATE sandboxes SET state = 'deleted', env = '{}', snapshot_id = NULL, source_id = NULL, updated_at = now()
			WHERE id = $1 AND state = 'deleting' RETURNING id, slot_job
		), detached AS (
			UPDATE volumes SET sandbox_id = NULL WHERE sandbox_id IN (SELECT id FROM ended)
		), periodic AS (
			UPDATE snapshots SET listed = false WHERE sandbox_id IN (SELECT id FROM ended) AND kind = 'periodic'
		)`+retiringItsSlot, id)
}
