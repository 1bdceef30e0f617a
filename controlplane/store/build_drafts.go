package store

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// InsertDraft refuses one more once the project has limit.
func (s *Store) InsertDraft(ctx context.Context, project ProjectID, id string, spec BuildSpec, limit int) error {
	_, err := one[struct{ ID string }](ctx, s.db, api.Problemf(api.CodeRateLimited, "the project has %d builds that were requested and never started; try again later", limit), `
		INSERT INTO build_drafts (id, project_id, spec) SELECT $1, $2, $3 WHERE (SELECT count(*) FROM build_drafts WHERE project_id = $2) < $4 RETURNING id`,
		id, project, spec, limit)
	return err
}

// Draft returns ErrNotFound for one that has expired, or become a build.
func (s *Store) Draft(ctx context.Context, project ProjectID, id string) (BuildSpec, error) {
	row, err := one[struct{ Spec BuildSpec }](ctx, s.db, ErrNotFound, `SELECT spec FROM build_drafts WHERE project_id = $1 AND id = $2`, project, id)
	return row.Spec, err
}

// ExpireDrafts forgets those that are older than life.
func (s *Store) ExpireDrafts(ctx context.Context, life time.Duration) error {
	return s.exec(ctx, `DELETE FROM build_drafts WHERE created_at < now() - $1::interval`, life)
}

// HoldBuildFiles puts off the expiry of the uploads with these hashes, and returns the context of each that exists.
func (s *Store) HoldBuildFiles(ctx context.Context, project ProjectID, hashes []string) (map[string]string, error) {
	rows, err := all[struct{ Hash, Context string }](ctx, s.db, `
		UPDATE build_contexts c SET touched_at = now() FROM build_files f
		WHERE f.project_id = $1 AND f.hash = ANY ($2) AND c.id = f.context_id RETURNING f.hash, c.id`, project, hashes)
	contexts := map[string]string{}
	for _, row := range rows {
		contexts[row.Hash] = row.Context
	}
	return contexts, err
}

// NameBuildFiles gives a context a hash. One that had it before is left to expire.
func (s *Store) NameBuildFiles(ctx context.Context, project ProjectID, hash, id string) error {
	return s.exec(ctx, `INSERT INTO build_files VALUES ($1, $2, $3) ON CONFLICT (project_id, hash) DO UPDATE SET context_id = $3`, project, hash, id)
}

// EvictBuildFiles keeps an organisation's uploads that are only a cache within keep bytes. It
// spares those that were asked for within grace, which a build may be about to name.
func (s *Store) EvictBuildFiles(ctx context.Context, org, keep int64, grace time.Duration) error {
	return s.exec(ctx, `
		DELETE FROM build_contexts c WHERE touched_at < now() - $3::interval AND NOT`+contextInUse+`AND id IN (
			SELECT id FROM (
				SELECT c.id, sum(bytes) OVER (ORDER BY touched_at DESC) AS total
				FROM build_contexts c JOIN build_files f ON f.context_id = c.id JOIN projects p ON p.id = c.project_id WHERE p.organisation_id = $1
			) cached WHERE total > $2::bigint)`, org, keep, grace)
}
