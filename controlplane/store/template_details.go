package store

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// TemplateSummary is a name that has a build, even if none has succeeded.
type TemplateSummary struct {
	Name string
	// Build is the one with the default tag, or else the newest.
	Build                string
	Builds, Sandboxes    int
	CreatedAt, UpdatedAt time.Time
	// LastUsedAt is when the newest sandbox was made from it.
	LastUsedAt *time.Time
}

// TemplateSummaries lists a project's by name from just after one, or the one with this name.
func (s *Store) TemplateSummaries(ctx context.Context, project ProjectID, name, after string, limit int) ([]TemplateSummary, error) {
	return all[TemplateSummary](ctx, s.db, `
		WITH own AS (
			SELECT id, template, created_at, finished_at FROM builds WHERE project_id = $1 AND once_key = '' AND $2 IN ('', template) AND template > $3
		), page AS (SELECT DISTINCT template FROM own ORDER BY template LIMIT $4)
		SELECT template,
			coalesce((SELECT version_id FROM template_tags WHERE project_id = $1 AND template = own.template AND tag = $5), (array_agg(id ORDER BY created_at DESC))[1]),
			count(*), coalesce(sum(sandboxes), 0)::bigint, min(created_at), max(coalesce(finished_at, created_at)), max(at)
		FROM own JOIN page USING (template),
			LATERAL (SELECT count(*) AS sandboxes, max(created_at) AS at FROM sandboxes WHERE template_version = own.id AND template_version <> '') used
		GROUP BY template ORDER BY template`, project, name, after, limit, api.DefaultTag)
}

// Tag names a version.
type Tag struct {
	Name, Version string
	MovedAt       time.Time
}

// Tags lists a template's by name.
func (s *Store) Tags(ctx context.Context, project ProjectID, template string) ([]Tag, error) {
	return all[Tag](ctx, s.db, `SELECT tag, version_id, moved_at FROM template_tags WHERE project_id = $1 AND template = $2 ORDER BY tag`, project, template)
}

// BuildFilter has nil for any.
type BuildFilter struct{ States, IDs []string }

// RequestedBuilds is Builds, without those that only made a version another base.
func (s *Store) RequestedBuilds(ctx context.Context, project ProjectID, template string, filter BuildFilter, before time.Time, beforeID string, limit int) ([]Build, error) {
	return all[Build](ctx, s.db, `SELECT`+buildColumns+`FROM builds WHERE project_id = $1 AND template = $2 AND once_key = '' AND (created_at, id) < ($3, $4)
		AND ($6::text[] IS NULL OR state = ANY ($6)) AND ($7::text[] IS NULL OR id = ANY ($7))
		ORDER BY created_at DESC, id DESC LIMIT $5`, project, template, before, beforeID, limit, filter.States, filter.IDs)
}
