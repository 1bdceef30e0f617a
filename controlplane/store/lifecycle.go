package store

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// hasVM is api.State.HasVM in SQL.
const hasVM = ` state IN ('running', 'pausing', 'paused', 'waking') `

// BeginStep records the intent to pause or to wake, as the state between and the
// state after. It overtakes the opposite intent, and joins the same one. ErrConflict
// means that the sandbox is there already, or has no VM. The attempt's key is marked
// done with it, since from then on the step is finished whatever becomes of the caller.
func (s *Store) BeginStep(ctx context.Context, id string, between, after api.State, reason string, attempt Attempt) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		WITH spent AS (UPDATE idempotency_keys SET done = true WHERE project_id = $5 AND key = $6)
		UPDATE sandboxes SET step = step + (state <> $2)::int, state = $2, reason = $4, updated_at = now(), touched_at = now()
		WHERE id = $1 AND state <> $3 AND`+hasVM+`RETURNING`+sandboxColumns, id, between, after, reason, attempt.Project, attempt.Key)
}

// FinishStep returns ErrConflict if the step has been overtaken. It may be repeated.
func (s *Store) FinishStep(ctx context.Context, row Sandbox, after api.State) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		UPDATE sandboxes SET state = $3, updated_at = now() WHERE id = $1 AND step = $2 AND`+hasVM+`RETURNING`+sandboxColumns,
		row.ID, row.Step, after)
}

// Update changes the settings that are not nil. A ttl counts from now, and 0 is none.
// ErrConflict means that the sandbox is being deleted, or has been.
func (s *Store) Update(ctx context.Context, id string, ttl *time.Duration, autoWake *bool, metadata map[string]string) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		UPDATE sandboxes SET auto_wake = coalesce($3, auto_wake), metadata = coalesce($4, metadata), updated_at = now(),
			expires_at = CASE WHEN $2::interval IS NULL THEN expires_at WHEN $2 > '0' THEN `+ttlStart+` + $2 END
		WHERE id = $1 AND state NOT IN ('deleting', 'deleted') RETURNING`+sandboxColumns, id, ttl, autoWake, metadata)
}

// ttlStart is created_at until a create is done, which then moves the expiry on by
// the time that it took.
const ttlStart = `CASE state WHEN 'creating' THEN created_at ELSE now() END`

// Expire records the intent to delete the sandboxes whose time has run out, and
// those that have been failed and untouched for retention, unless that is 0.
func (s *Store) Expire(ctx context.Context, retention time.Duration) ([]Sandbox, error) {
	return all[Sandbox](ctx, s.db, `
		UPDATE sandboxes SET`+deleting+`,
			reason = CASE WHEN expires_at < now() THEN 'its time to live ran out' ELSE 'it had failed, and was kept for long enough' END
		WHERE expires_at < now() AND state <> 'deleted' AND state NOT IN ('creating', 'deleting')
			OR state = 'failed' AND updated_at < now() - nullif($1::interval, '0')
		RETURNING`+sandboxColumns, retention)
}

// MarkAllDeleting records the intent to delete each of a project's sandboxes that matches.
func (s *Store) MarkAllDeleting(ctx context.Context, project ProjectID, filter api.SandboxFilter, reason string) ([]Sandbox, error) {
	return all[Sandbox](ctx, s.db, `
		UPDATE sandboxes SET`+deleting+`, reason = $5
		WHERE project_id = $1 AND state <> 'deleted' AND ($2 = '' OR state = $2) AND ($3 = '' OR user_id = $3) AND metadata @> $4
		RETURNING`+sandboxColumns, project, filter.State, filter.UserID, orEmpty(filter.Metadata), reason)
}
