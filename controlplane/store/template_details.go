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

// LogPart is a Part that knows its place among the lines.
type LogPart struct {
	Part
	// Line is the number of the line that it starts in, from 0.
	Line int64
	At   time.Time
}

// BuildLogFromLine returns the next few parts after offset that hold some of a finished line, from the given one on.
func (s *Store) BuildLogFromLine(ctx context.Context, id string, line, offset int64) ([]LogPart, error) {
	return all[LogPart](ctx, s.db, `
		WITH counted AS (
			SELECT upto, newlines, sum(newlines) OVER (ORDER BY upto) AS lines, sum(newlines) OVER () AS total FROM build_logs WHERE build_id = $1
		), wanted AS (
			SELECT upto, lines - newlines AS line FROM counted WHERE total > $2 AND lines >= $2 AND lines - newlines < total AND upto > $3 ORDER BY upto LIMIT 16
		)
		SELECT upto, data, line, at FROM wanted JOIN build_logs USING (upto) WHERE build_id = $1 ORDER BY upto`, id, line, offset)
}
