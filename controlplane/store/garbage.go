package store

import (
	"context"
	"time"
)

// DoomUnreferenced forgets the snapshots that nothing refers to, and queues their files
// for deletion after grace. A reference that is made meanwhile fails either this or itself. It
// returns how many it had to look at.
func (s *Store) DoomUnreferenced(ctx context.Context, grace time.Duration) (searched int, err error) {
	err = s.db.QueryRow(ctx, `
		WITH gone AS (
			DELETE FROM snapshots n WHERE NOT listed
				AND NOT EXISTS (SELECT FROM sandboxes WHERE snapshot_id = n.id)
				AND NOT EXISTS (SELECT FROM sandboxes WHERE source_id = n.id)
				AND NOT EXISTS (SELECT FROM volumes WHERE snapshot_id = n.id)
				AND NOT EXISTS (SELECT FROM builds WHERE disk_id = n.id)
				AND NOT EXISTS (SELECT FROM template_bases WHERE snapshot_id = n.id)
				AND NOT EXISTS (SELECT FROM build_cache WHERE snapshot_id = n.id)
				AND NOT EXISTS (SELECT FROM snapshots WHERE parent_id = n.id AND state <> 'stored')
				AND NOT EXISTS (SELECT FROM sandboxes WHERE id = n.sandbox_id AND step = n.step AND state IN ('suspending', 'deleting', 'failed'))
			RETURNING id, host, project_id
		), queued AS (INSERT INTO doomed_snapshots (id, host, project_id, purge_at) SELECT *, now() + $1::interval FROM gone ON CONFLICT DO NOTHING)
		SELECT count(*) FROM snapshots WHERE NOT listed`, grace).Scan(&searched)
	return searched, explain(err)
}

// KeepShared puts off the deletion of templates' and bases' files from a store.
func (s *Store) KeepShared(ctx context.Context, ids []string, host string, keep time.Duration) error {
	return s.exec(ctx, `
		INSERT INTO doomed_snapshots (id, host, project_id, purge_at, final) SELECT unnest($1::text[]), $2, 0, now() + $3::interval, true
		ON CONFLICT (id, host) DO UPDATE SET purge_at = excluded.purge_at`, ids, host, keep)
}

// Doomed is a stored snapshot that nothing refers to.
type Doomed struct {
	ID, Host string
	Project  ProjectID
}

// DueForPurge lists some, and puts each off by retry in case its purge fails.
func (s *Store) DueForPurge(ctx context.Context, retry time.Duration) ([]Doomed, error) {
	return all[Doomed](ctx, s.db, `
		UPDATE doomed_snapshots SET purge_at = now() + $1::interval
		WHERE (id, host) IN (SELECT id, host FROM doomed_snapshots WHERE purge_at <= now() ORDER BY purge_at LIMIT 256)
		RETURNING id, host, project_id`, retry)
}

// MarkPurged has a snapshot purged once more after uploadLife, and then forgets it.
func (s *Store) MarkPurged(ctx context.Context, doomed Doomed, uploadLife time.Duration) error {
	return s.exec(ctx, `
		WITH last AS (DELETE FROM doomed_snapshots WHERE id = $1 AND host = $2 AND final)
		UPDATE doomed_snapshots SET final = true, purge_at = now() + $3::interval WHERE id = $1 AND host = $2 AND NOT final`, doomed.ID, doomed.Host, uploadLife)
}

// UnknownSnapshots returns those of ids that have no row.
func (s *Store) UnknownSnapshots(ctx context.Context, ids []string) ([]string, error) {
	return column[string](ctx, s.db, `SELECT given FROM unnest($1::text[]) given WHERE NOT EXISTS (SELECT FROM snapshots WHERE id = given)`, ids)
}
