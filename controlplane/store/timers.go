package store

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// Settings are changes to a sandbox. Nil and "" leave one as it is, and a time of 0 is never.
type Settings struct {
	TTL, IdleTimeout, SnapshotInterval *time.Duration
	// ExtendOnly keeps TTL from shortening a life.
	ExtendOnly bool
	OnExpiry   api.Expiry
	AutoWake   *bool
	Metadata   map[string]string
}

// Update counts each time that it is given from now. ErrConflict means that the
// sandbox is being deleted, or has been.
func (s *Store) Update(ctx context.Context, id string, settings Settings) (Sandbox, error) {
	// A time that has ended in a suspend is whole again at the next wake.
	const left = ` CASE WHEN expires_at IS NULL OR expires_at < now() AND on_expiry <> 'delete' AND state IN ('suspending', 'suspended') THEN ttl ELSE expires_at - now() END `
	const keepsTTL = ` $2::interval IS NULL OR $8 AND $2 <> '0' AND (ttl = '0' OR` + left + `> $2) `
	return one[Sandbox](ctx, s.db, ErrConflict, `
		UPDATE sandboxes SET updated_at = now(), ttl = CASE WHEN`+keepsTTL+`THEN ttl ELSE $2 END,
			expires_at = CASE WHEN`+keepsTTL+`THEN expires_at ELSE now() + nullif($2, '0') END,
			idle_timeout = coalesce($3, idle_timeout), idle_at = CASE WHEN $3 IS NULL THEN idle_at ELSE now() + nullif($3, '0') END,
			snapshot_interval = coalesce($4, snapshot_interval), snapshot_at = CASE WHEN $4 IS NULL THEN snapshot_at ELSE now() + nullif($4, '0') END,
			on_expiry = coalesce(nullif($5, ''), on_expiry), auto_wake = coalesce($6, auto_wake), metadata = coalesce($7, metadata)
		WHERE id = $1 AND state NOT IN ('deleting', 'deleted') RETURNING`+sandboxColumns,
		id, settings.TTL, settings.IdleTimeout, settings.SnapshotInterval, settings.OnExpiry, settings.AutoWake, settings.Metadata, settings.ExtendOnly)
}

// Retention is how long things are kept.
type Retention struct {
	// These are for sandboxes that are untouched in each state. 0 is for ever.
	Failed, Suspended time.Duration
	// Deleted is for a snapshot's data, so that a backup of the record still finds it.
	Deleted time.Duration
}

// Expire records the intent to delete the sandboxes whose time to live ends so, and
// those that have been kept for their retention.
func (s *Store) Expire(ctx context.Context, retention Retention) ([]Sandbox, error) {
	const expired = ` expires_at < now() AND state <> 'deleted' AND (on_expiry = 'delete' AND state NOT IN ('creating', 'deleting')
		OR on_expiry = 'delete_awake' AND (state = 'failed' OR` + atRest + `)) `
	return all[Sandbox](ctx, s.db, `
		UPDATE sandboxes SET`+deleting+`, reason = CASE
			WHEN`+expired+`THEN 'its time to live ran out'
			WHEN state = 'failed' THEN 'it had failed, and was kept for long enough'
			ELSE 'it was suspended, and was kept for long enough' END
		WHERE`+expired+`
			OR state = 'failed' AND updated_at < now() - nullif($1::interval, '0')
			OR state = 'suspended' AND updated_at < now() - nullif($2::interval, '0')
		RETURNING`+sandboxColumns, plannedAnew, retention.Failed, retention.Suspended)
}

// atRest takes in a step that a guest is holding up, which must not spare it its timers.
const atRest = ` (state IN ('running', 'paused') OR state IN ('pausing', 'waking') AND updated_at < now() - interval '1 minute') `

// Expiring lists the sandboxes that their time to live should now suspend. For those
// with no VM it has nothing left to do.
func (s *Store) Expiring(ctx context.Context) ([]Sandbox, error) {
	const expired = ` expires_at < now() AND on_expiry <> 'delete' AND state <> 'deleted' `
	return all[Sandbox](ctx, s.db, `
		WITH spent AS (UPDATE sandboxes SET expires_at = NULL WHERE`+expired+`AND (state = 'suspended' OR state = 'failed' AND on_expiry <> 'delete_awake'))
		SELECT`+sandboxColumns+`FROM sandboxes WHERE`+expired+`AND on_expiry <> 'delete_awake' AND`+atRest)
}

// MaybeIdleHosts lists those for which MaybeIdle has any.
func (s *Store) MaybeIdleHosts(ctx context.Context) ([]string, error) {
	return column[string](ctx, s.db, `SELECT DISTINCT host FROM sandboxes WHERE`+atRest+`AND idle_at < now()`, plannedAnew)
}

// MaybeIdle lists a host's sandboxes that could have been idle for long enough.
func (s *Store) MaybeIdle(ctx context.Context, host string) ([]Sandbox, error) {
	return all[Sandbox](ctx, s.db, `SELECT`+sandboxColumns+`FROM sandboxes
		WHERE host = $1 AND state <> 'deleted' AND`+atRest+`AND idle_at < now() ORDER BY idle_at LIMIT 1000`, host)
}

// NoteActivity records that a sandbox was active so long ago.
func (s *Store) NoteActivity(ctx context.Context, id string, ago time.Duration) error {
	return s.exec(ctx, `UPDATE sandboxes SET idle_at = greatest(idle_at, now() - $2::interval + idle_timeout) WHERE id = $1 AND idle_at IS NOT NULL`, id, ago)
}

// BeginPeriodicSnapshots records one for each sandbox that is due, and has finished its last.
func (s *Store) BeginPeriodicSnapshots(ctx context.Context) ([]Snapshot, error) {
	return all[Snapshot](ctx, s.db, `
		WITH s AS (
			UPDATE sandboxes SET snapshot_at = now() + snapshot_interval WHERE state = 'running' AND snapshot_at < now()
				AND NOT EXISTS (SELECT FROM snapshots WHERE sandbox_id = sandboxes.id AND kind = 'periodic' AND listed AND state <> 'stored')
			RETURNING *
		)
		`+insertSnapshot+`SELECT`+newSnapshotID+`, 'periodic', true, '', '', -1, coalesce(s.snapshot_id, ''),`+ofSandbox+`FROM s RETURNING`+snapshotColumns)
}
