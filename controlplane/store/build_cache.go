package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// CachedStep finds the newest disk that a step has given in this project.
func (s *Store) CachedStep(ctx context.Context, project ProjectID, key string) (Snapshot, error) {
	return one[Snapshot](ctx, s.db, ErrNotFound, `
		WITH used AS (
			UPDATE build_cache SET used_at = now() WHERE snapshot_id = (
				SELECT n.id FROM build_cache c JOIN snapshots n ON n.id = c.snapshot_id
				WHERE c.project_id = $1 AND c.key = $2 AND n.state = 'stored' ORDER BY n.position DESC LIMIT 1
			) RETURNING snapshot_id
		)
		SELECT`+snapshotColumns+`FROM snapshots WHERE id = (TABLE used)`, project, key)
}

// BeginBuildSnapshot records a snapshot of a build's sandbox, as a step's or with no key as a base.
func (s *Store) BeginBuildSnapshot(ctx context.Context, seen Sandbox, key string) (snapshot Snapshot, err error) {
	err = pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if snapshot, err = snapshotOf(ctx, tx, seen, NewID(SnapshotPrefix), KindTemplate); err == nil {
			_, err = tx.Exec(ctx, `INSERT INTO build_cache (snapshot_id, project_id, key) VALUES ($1, $2, $3)`, snapshot.ID, seen.Project, key)
		}
		return err
	})
	return snapshot, explain(err)
}

// ClearBuildCache leaves the snapshots to ExpireBuilds, which spares those of running builds.
func (s *Store) ClearBuildCache(ctx context.Context, project ProjectID) error {
	return s.exec(ctx, `UPDATE build_cache SET key = '' WHERE project_id = $1`, project)
}
