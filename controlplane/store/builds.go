package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/dockerfile"
	"github.com/yurt-sandbox/yurt/controlplane/recipe"
)

// Build is a build's row. Its fields are in the order of buildColumns.
type Build struct {
	ID string
	Tenant
	Actor, Template string
	State           api.BuildState
	Source          string
	Spec            BuildSpec
	OnceKey         string
	Attempt         int
	Error           string
	// Disk is a snapshot's id, and is set for a version.
	Disk       string
	Launch     Launch
	Resources  api.Resources
	CreatedAt  time.Time
	FinishedAt *time.Time
}

// BuildSpec is what a running build is to do.
type BuildSpec struct {
	api.BuildTemplate
	// Version, if set, is the only source. The build then makes it another base.
	Version string `json:"version,omitempty"`
	// Recipe, if set, is the only source, and the rest go with it.
	Recipe *recipe.Recipe `json:"recipe,omitempty"`
	// Files has the context for the hash of each copy.
	Files      map[string]string `json:"files,omitempty"`
	FreeDiskMB int               `json:"free_disk_mb,omitempty"`
	// HasLogin is set if the replica that began it was given a login to pull with.
	HasLogin bool `json:"has_login,omitempty"`
}

// Launch is how a version's disk becomes a running base.
type Launch struct {
	dockerfile.Config
	ReadyPort    int           `json:"ready_port,omitempty"`
	ReadyTimeout time.Duration `json:"ready_timeout,omitempty"`
	Network      *api.Network  `json:"network,omitempty"`
}

const (
	buildColumns = ` id, (SELECT organisation_id FROM projects WHERE id = project_id), project_id, actor, template, state, source, spec, once_key, attempt, error,
		coalesce(disk_id, ''), launch, resources, created_at, finished_at `
	// ownAttempt takes a build's id and attempt.
	ownAttempt = ` id = $1 AND attempt = $2 AND state = 'building' `
	buildEnds  = ` spec = '{}', finished_at = now() `
	// contextInUse is about the context c.
	contextInUse = ` EXISTS (SELECT FROM builds WHERE state = 'building' AND project_id = c.project_id
		AND (spec ->> 'context' = c.id OR c.id IN (SELECT value FROM jsonb_each_text(spec -> 'files')))) `
)

// InsertBuild records a build in place of any draft, unless the project has limit running.
// ErrConflict means that its id or its OnceKey has one already.
func (s *Store) InsertBuild(ctx context.Context, row Build, limit int, attempt Attempt) (inserted Build, err error) {
	err = s.keyed(ctx, attempt, row.ID, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('builds'), $1::bigint::int)`, row.Project); err != nil {
			return err
		}
		if inserted, err = one[Build](ctx, tx, ErrConflict, `
			WITH drafted AS (DELETE FROM build_drafts WHERE id = $1)
			INSERT INTO builds (id, project_id, actor, template, source, spec, once_key) VALUES ($1, $2, $3, $4, $5, $6, $7)
			ON CONFLICT DO NOTHING RETURNING`+buildColumns, row.ID, row.Project, row.Actor, row.Template, row.Source, row.Spec, row.OnceKey); err != nil {
			return err
		}
		_, err := one[struct{}](ctx, tx, api.Problemf(api.CodeRateLimited, "the project has %d builds running; wait for one, or cancel one", limit),
			`SELECT FROM builds WHERE project_id = $1 AND state = 'building' HAVING count(*) <= $2`, row.Project, limit)
		if err != nil || row.OnceKey != "" {
			return err
		}
		return Change{Tenant: row.Tenant, Actor: row.Actor, Action: "template.build", Detail: row.Template + "@" + row.ID + ", from " + row.Source}.record(ctx, tx)
	})
	return inserted, err
}

// Build finds one of a project's.
func (s *Store) Build(ctx context.Context, project ProjectID, id string) (Build, error) {
	return one[Build](ctx, s.db, ErrNotFound, `SELECT`+buildColumns+`FROM builds WHERE project_id = $1 AND id = $2`, project, id)
}

// LatestBuild finds the newest with a OnceKey.
func (s *Store) LatestBuild(ctx context.Context, project ProjectID, onceKey string) (Build, error) {
	return one[Build](ctx, s.db, ErrNotFound, `SELECT`+buildColumns+`FROM builds WHERE project_id = $1 AND once_key = $2 ORDER BY created_at DESC LIMIT 1`, project, onceKey)
}

// Builds lists a project's, or one template's, newest first from just before the given one.
func (s *Store) Builds(ctx context.Context, project ProjectID, template string, before time.Time, beforeID string, limit int) ([]Build, error) {
	return all[Build](ctx, s.db, `SELECT`+buildColumns+`FROM builds WHERE project_id = $1 AND $2 IN ('', template) AND (created_at, id) < ($3, $4)
		ORDER BY created_at DESC, id DESC LIMIT $5`, project, template, before, beforeID, limit)
}

// AdoptBuilds takes over those that nobody has touched for idle.
func (s *Store) AdoptBuilds(ctx context.Context, idle time.Duration) ([]Build, error) {
	return all[Build](ctx, s.db, `
		UPDATE builds SET touched_at = now(), attempt = attempt + 1 WHERE state = 'building' AND touched_at < now() - $1::interval RETURNING`+buildColumns, idle)
}

// FailBuild ends the attempt's build.
func (s *Store) FailBuild(ctx context.Context, row Build, cause string) error {
	return s.change(ctx, `UPDATE builds SET state = 'failed', error = $3,`+buildEnds+`WHERE`+ownAttempt, row.ID, row.Attempt, cause)
}

// CancelBuilds ends the project's running build with this id, or those of this template, and returns them.
func (s *Store) CancelBuilds(ctx context.Context, project ProjectID, id, template string) ([]Build, error) {
	return all[Build](ctx, s.db, `UPDATE builds SET state = 'cancelled',`+buildEnds+`
		WHERE project_id = $1 AND state = 'building' AND (id = $2 OR template = $3 AND $3 <> '') RETURNING`+buildColumns, project, id, template)
}

// FinishBuild gives a version its base. If the row has a disk it is that version, and takes its tags.
func (s *Store) FinishBuild(ctx context.Context, row Build, version, base string) error {
	return explain(pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if _, err := one[struct{}](ctx, tx, ErrConflict, `
			WITH done AS (
				UPDATE builds SET state = 'ready', disk_id = nullif($3, ''), launch = $4, resources = $5,`+buildEnds+`WHERE`+ownAttempt+`RETURNING 1
			), based AS (
				INSERT INTO template_bases SELECT $6, $7 FROM done ON CONFLICT DO NOTHING
			), handed_over AS (
				DELETE FROM build_cache WHERE snapshot_id = $7 AND key = ''
			)
			SELECT FROM done`, row.ID, row.Attempt, row.Disk, row.Launch, row.Resources, version, base); err != nil {
			return err
		}
		var errs []error
		for _, tag := range row.Spec.Tags {
			errs = append(errs, setTag(ctx, tx, Change{Tenant: row.Tenant, Actor: row.Actor}, row.Template, tag, row.ID))
		}
		return errors.Join(errs...)
	}))
}

// DeleteBuild returns ErrConflict for one that is running or has a tag.
func (s *Store) DeleteBuild(ctx context.Context, change Change, row Build) error {
	change.Action, change.Detail = "template.delete", row.Template+"@"+row.ID
	return s.audited(ctx, &change, func(tx pgx.Tx) error {
		_, err := one[struct{}](ctx, tx, ErrConflict, `WITH gone AS (DELETE FROM builds WHERE id = $1 AND state <> 'building' RETURNING 1) SELECT FROM gone`, row.ID)
		return err
	})
}

// BuildRetention is how long each thing outlasts its last use.
type BuildRetention struct {
	// Record is for a build that is not a version, and Step for the cache.
	Record, Step time.Duration
	// Base is for the bases of a version but its latest, and for the version of an image.
	Base    time.Duration
	Context time.Duration
}

// ExpireBuilds forgets what has outlasted its retention, and whatever no running build can be holding.
func (s *Store) ExpireBuilds(ctx context.Context, keep BuildRetention) error {
	return s.exec(ctx, `
		WITH records AS (
			DELETE FROM builds b WHERE disk_id IS NULL AND finished_at < now() - $1::interval
				OR disk_id IS NOT NULL AND template = '' AND NOT EXISTS (SELECT FROM template_bases WHERE version_id = b.id AND used_at > now() - $3::interval)
		), steps AS (
			DELETE FROM build_cache c WHERE used_at < now() - $2::interval
				OR (key = '' OR EXISTS (SELECT FROM snapshots WHERE id = c.snapshot_id AND state <> 'stored'))
				AND NOT EXISTS (SELECT FROM builds WHERE project_id = c.project_id AND state = 'building' AND created_at <= c.used_at)
		), bases AS (
			DELETE FROM template_bases b WHERE used_at < now() - $3::interval
				AND EXISTS (SELECT FROM template_bases WHERE version_id = b.version_id AND used_at > b.used_at)
				AND NOT EXISTS (SELECT FROM builds WHERE id = b.version_id AND disk_id = b.snapshot_id)
		)
		DELETE FROM build_contexts c WHERE touched_at < now() - $4::interval AND NOT`+contextInUse,
		keep.Record, keep.Step, keep.Base, keep.Context)
}
