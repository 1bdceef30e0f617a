package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
)

// Version finds the one that a template's tag or version names.
func (s *Store) Version(ctx context.Context, project ProjectID, t task.Template) (Build, error) {
	return one[Build](ctx, s.db, ErrNotFound, `SELECT`+buildColumns+`FROM builds WHERE project_id = $1 AND template = $2 AND disk_id IS NOT NULL
		AND id = coalesce(nullif($4, ''), (SELECT version_id FROM template_tags WHERE project_id = $1 AND template = $2 AND tag = $3))`, project, t.Name, t.Tag, t.Version)
}

// Bases lists a version's at one size, newest first, and counts as a use of them.
func (s *Store) Bases(ctx context.Context, version string, size api.Resources) ([]Snapshot, error) {
	return all[Snapshot](ctx, s.db, `
		WITH found AS (
			SELECT n.* FROM snapshots n JOIN template_bases b ON b.snapshot_id = n.id WHERE b.version_id = $1 AND n.shape -> 'resources' = $2
		), used AS (
			UPDATE template_bases SET used_at = now() WHERE version_id = $1 AND snapshot_id IN (SELECT id FROM found) AND used_at < now() - interval '1 day'
		)
		SELECT`+snapshotColumns+`FROM found ORDER BY position DESC`, version, size)
}

// Templates lists those of a project that have a version, or the one with this name.
func (s *Store) Templates(ctx context.Context, project ProjectID, name string) ([]api.Template, error) {
	return all[api.Template](ctx, s.db, `
		SELECT template, false, (SELECT coalesce(jsonb_object_agg(tag, version_id), '{}') FROM template_tags WHERE project_id = $1 AND template = b.template), count(*)
		FROM builds b WHERE project_id = $1 AND template <> '' AND $2 IN ('', template) AND disk_id IS NOT NULL GROUP BY template ORDER BY template`, project, name)
}

// SetTag returns ErrNotFound unless the template has that version.
func (s *Store) SetTag(ctx context.Context, by Change, template, tag, version string) error {
	return explain(pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error { return setTag(ctx, tx, by, template, tag, version) }))
}

func setTag(ctx context.Context, tx pgx.Tx, by Change, template, tag, version string) error {
	if _, err := one[struct{ Tag string }](ctx, tx, ErrNotFound, `
		INSERT INTO template_tags SELECT project_id, template, $3, id FROM builds WHERE project_id = $1 AND template = $2 AND id = $4 AND disk_id IS NOT NULL
		ON CONFLICT (project_id, template, tag) DO UPDATE SET version_id = excluded.version_id, moved_at = now() RETURNING tag`, by.Project, template, tag, version); err != nil {
		return err
	}
	by.Action, by.Detail = "template.tag", template+":"+tag+" is "+version
	return by.record(ctx, tx)
}

// DeleteTag returns ErrNotFound if there is none.
func (s *Store) DeleteTag(ctx context.Context, by Change, template, tag string) error {
	by.Action, by.Detail = "template.untag", template+":"+tag
	return s.audited(ctx, &by, func(tx pgx.Tx) error {
		_, err := one[struct{ Tag string }](ctx, tx, ErrNotFound, `DELETE FROM template_tags WHERE project_id = $1 AND template = $2 AND tag = $3 RETURNING tag`, by.Project, template, tag)
		return err
	})
}

// DeleteTemplate returns ErrNotFound if it has not even a failed build.
func (s *Store) DeleteTemplate(ctx context.Context, by Change, template string) error {
	by.Action, by.Detail = "template.delete", template
	return s.audited(ctx, &by, func(tx pgx.Tx) error {
		_, err := one[struct{ ID string }](ctx, tx, ErrNotFound, `
			WITH tags AS (DELETE FROM template_tags WHERE project_id = $1 AND template = $2),
				drafts AS (DELETE FROM build_drafts WHERE project_id = $1 AND spec ->> 'name' = $2)
			DELETE FROM builds WHERE project_id = $1 AND template = $2 RETURNING id`, by.Project, template)
		return err
	})
}
