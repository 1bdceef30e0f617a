package store

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

const maxProjectsInOrganisation = 1000

var (
	// Operators write "organisation/project" in flags and lists.
	tenantName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

	errProjectDeleted      = api.Problemf(api.CodeProjectNotFound, "the project has been deleted")
	errOrganisationDeleted = api.Problemf(api.CodeOrganisationNotFound, "the organisation has been deleted")
)

// ProjectID names the tenant that everything a key does belongs to.
type ProjectID int64

// Tenant is a project and its organisation. A Project of 0 is the whole organisation.
type Tenant struct {
	Org     int64
	Project ProjectID
}

func checkTenantName(what, name string) error {
	if tenantName.MatchString(name) {
		return nil
	}
	return api.Problemf(api.CodeInvalidRequest, "the %s's name must be up to 64 letters, digits, dots, dashes and underscores, and start with a letter or a digit", what)
}

// Tenant finds a project by its names, or with no project an organisation.
func (s *Store) Tenant(ctx context.Context, organisation, project string) (Tenant, error) {
	return s.TenantWithin(ctx, Sight{}, organisation, project)
}

// Sight is the tenants that someone may know of.
type Sight struct {
	// Tenant has 0 for any.
	Tenant
	// Deleted takes in those that have been, whose audit logs remain.
	Deleted bool
}

// TenantWithin answers the same for one that is out of sight as for none.
func (s *Store) TenantWithin(ctx context.Context, sight Sight, organisation, project string) (Tenant, error) {
	tenant, err := one[Tenant](ctx, s.db, api.Problemf(api.CodeOrganisationNotFound, "there is no organisation %q; `yurt org ls` lists them", organisation), `
		SELECT o.id, coalesce(p.id, 0) FROM organisations o
		LEFT JOIN projects p ON p.organisation_id = o.id AND p.name = $2 AND (p.deleted_at IS NULL OR $5) AND $4::bigint IN (0, p.id)
		WHERE o.name = $1 AND (o.deleted_at IS NULL OR $5) AND $3::bigint IN (0, o.id)`, organisation, project, sight.Org, sight.Project, sight.Deleted)
	if err == nil && project != "" && tenant.Project == 0 {
		return Tenant{}, api.Problemf(api.CodeProjectNotFound, "there is no project %q; `yurt project ls` lists them", organisation+"/"+project)
	}
	return tenant, err
}

// ProjectName returns "organisation/project".
func (s *Store) ProjectName(ctx context.Context, project ProjectID) (string, error) {
	row, err := one[struct{ Name string }](ctx, s.db, ErrNotFound, `
		SELECT o.name || '/' || p.name FROM projects p JOIN organisations o ON o.id = p.organisation_id WHERE p.id = $1`, project)
	return row.Name, err
}

// NamedProject is the inverse of ProjectName.
func (s *Store) NamedProject(ctx context.Context, name string) (Tenant, error) {
	return one[Tenant](ctx, s.db, ErrNotFound, `
		SELECT o.id, p.id FROM projects p JOIN organisations o ON o.id = p.organisation_id
		WHERE o.name = split_part($1, '/', 1) AND p.name = substr($1, length(o.name) + 2)`, name)
}

// ensureTenant makes what is missing of a project and its organisation.
func (s *Store) ensureTenant(ctx context.Context, organisation, project string) (Tenant, error) {
	invalid := cmp.Or(checkTenantName("organisation", organisation), checkTenantName("project", project))
	if tenant, err := s.Tenant(ctx, organisation, project); err == nil && project != "" {
		return tenant, nil
	} else if invalid != nil {
		return tenant, invalid
	}
	return one[Tenant](ctx, s.db, api.Problemf(api.CodeProjectExists, "%s/%s has been deleted, and %s", organisation, project, namesAreKept), `
		WITH organisation AS (
			INSERT INTO organisations (name) VALUES ($1)
			ON CONFLICT (name) DO UPDATE SET name = excluded.name WHERE organisations.deleted_at IS NULL RETURNING id
		)
		INSERT INTO projects (organisation_id, name) SELECT id, $2 FROM organisation
		ON CONFLICT (organisation_id, name) DO UPDATE SET name = excluded.name WHERE projects.deleted_at IS NULL RETURNING organisation_id, id`,
		organisation, project)
}

const namesAreKept = "a name is never given out again"

// CreateTenant makes a project in an organisation, or with 0 an organisation. A repeated attempt does nothing.
func (s *Store) CreateTenant(ctx context.Context, org int64, create api.CreateTenant, actor string, attempt Attempt) error {
	what, insert := "project", insertProject
	if org == 0 {
		what, insert = "organisation", insertOrganisation
	}
	if err := checkTenantName(what, create.Name); err != nil {
		return err
	}
	err := s.keyed(ctx, attempt, NewID("p"), func(tx pgx.Tx) error {
		tenant, err := insert(ctx, tx, org, create)
		if err != nil {
			return err
		}
		return Change{Tenant: tenant, Actor: actor, Action: what + ".create", Detail: create.Name + ", with the quota " + asJSON(create.Quota)}.record(ctx, tx)
	})
	if errors.Is(err, ErrRepeated) {
		_, err = s.Recall(ctx, attempt)
	}
	return err
}

func insertOrganisation(ctx context.Context, tx pgx.Tx, _ int64, create api.CreateTenant) (Tenant, error) {
	return one[Tenant](ctx, tx, api.Problemf(api.CodeOrganisationExists, "there is or was an organisation named %q, and %s", create.Name, namesAreKept),
		`INSERT INTO organisations (name, quota) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id, 0`, create.Name, create.Quota)
}

func insertProject(ctx context.Context, tx pgx.Tx, org int64, create api.CreateTenant) (Tenant, error) {
	if _, err := one[struct{}](ctx, tx, errOrganisationDeleted, `SELECT FROM organisations WHERE id = $1 AND deleted_at IS NULL FOR NO KEY UPDATE`, org); err != nil {
		return Tenant{}, err
	}
	if _, err := one[struct{}](ctx, tx, api.Problemf(api.CodeQuotaExceeded, "an organisation can have %d projects; delete one", maxProjectsInOrganisation),
		`SELECT FROM projects WHERE organisation_id = $1 AND deleted_at IS NULL HAVING count(*) < $2`, org, maxProjectsInOrganisation); err != nil {
		return Tenant{}, err
	}
	return one[Tenant](ctx, tx, api.Problemf(api.CodeProjectExists, "there is or was a project named %q, and %s", create.Name, namesAreKept),
		`INSERT INTO projects (organisation_id, name, quota) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING organisation_id, id`, org, create.Name, create.Quota)
}

// Organisations lists by name, from just after one. An org of 0 is all of them.
func (s *Store) Organisations(ctx context.Context, org int64, after string, limit int) ([]api.Organisation, error) {
	return all[api.Organisation](ctx, s.db, `
		SELECT name, quota,`+usageOf(`ARRAY(SELECT id FROM projects WHERE organisation_id = o.id)`)+`, created_at AT TIME ZONE 'UTC'
		FROM (SELECT * FROM organisations WHERE deleted_at IS NULL AND $1::bigint IN (0, id) AND name > $2 ORDER BY name LIMIT $3) o ORDER BY name`, org, after, limit)
}

// Projects lists by name, from just after one. A Project of 0 is all of the organisation's.
func (s *Store) Projects(ctx context.Context, tenant Tenant, after string, limit int) ([]api.Project, error) {
	return all[api.Project](ctx, s.db, `
		SELECT (SELECT name FROM organisations WHERE id = $1), name, quota,`+usageOf(`ARRAY[id]`)+`, created_at AT TIME ZONE 'UTC'
		FROM (SELECT * FROM projects WHERE organisation_id = $1 AND deleted_at IS NULL AND $2::bigint IN (0, id) AND name > $3 ORDER BY name LIMIT $4) p ORDER BY p.name`,
		tenant.Org, tenant.Project, after, limit)
}

// Organisation describes one.
func (s *Store) Organisation(ctx context.Context, org int64) (api.Organisation, error) {
	found, err := s.Organisations(ctx, org, "", 1)
	return first(found, err, errOrganisationDeleted)
}

// Project describes one.
func (s *Store) Project(ctx context.Context, tenant Tenant) (api.Project, error) {
	found, err := s.Projects(ctx, tenant, "", 1)
	return first(found, err, errProjectDeleted)
}

// row is where a tenant's own settings are.
func (t Tenant) row() (what string, id int64, deleted error) {
	if t.Project == 0 {
		return "organisation", t.Org, errOrganisationDeleted
	}
	return "project", int64(t.Project), errProjectDeleted
}

// DeleteTenant refuses a project or an organisation that is not empty. Its audit log stays.
func (s *Store) DeleteTenant(ctx context.Context, tenant Tenant, actor string) error {
	what, id, deleted := tenant.row()
	change := Change{Tenant: tenant, Actor: actor, Action: what + ".delete"}
	return s.audited(ctx, &change, func(tx pgx.Tx) error {
		// This lock waits for every insert that refers to the row.
		found, err := one[struct{ Name string }](ctx, tx, deleted, `SELECT name FROM `+what+`s WHERE id = $1 AND deleted_at IS NULL FOR UPDATE`, id)
		if err != nil {
			return err
		}
		change.Detail = found.Name
		left, err := one[struct{ Kinds []string }](ctx, tx, ErrNotFound, `
			SELECT array_remove(ARRAY[
				(SELECT 'projects' FROM projects WHERE organisation_id = $1 AND $2::bigint = 0 AND deleted_at IS NULL LIMIT 1),
				(SELECT 'sandboxes' FROM sandboxes WHERE project_id = $2 AND state <> 'deleted' LIMIT 1),
				(SELECT 'snapshots or cached steps' FROM snapshots WHERE project_id = $2 AND (listed OR kind NOT IN ('named', 'periodic', 'fork', 'suspend', 'volume')) LIMIT 1),
				(SELECT 'templates' FROM builds WHERE project_id = $2 AND (state = 'building' OR disk_id IS NOT NULL) LIMIT 1),
				(SELECT 'volumes' FROM volumes WHERE project_id = $2 LIMIT 1),
				(SELECT 'credentials' FROM credentials WHERE organisation_id = $1 AND project_id = $2 AND sandbox_id = '' AND terms IS NOT NULL LIMIT 1),
				(SELECT 'secrets' FROM secrets WHERE project_id = $2 AND live LIMIT 1),
				(SELECT 'logins to registries' FROM registry_logins WHERE project_id = $2 LIMIT 1),
				(SELECT 'keys that work' FROM api_keys k WHERE project_id = $2 AND sandbox_id IS NULL AND`+keyWorks+`LIMIT 1)
			], NULL)`, tenant.Org, tenant.Project)
		if err != nil {
			return err
		}
		if len(left.Kinds) > 0 {
			return api.Problemf(api.CodeNotEmpty, "the %s %q still has %s; remove them first", what, found.Name, strings.Join(left.Kinds, ", "))
		}
		_, err = tx.Exec(ctx, `UPDATE `+what+`s SET deleted_at = now() WHERE id = $1`, id)
		return err
	})
}
