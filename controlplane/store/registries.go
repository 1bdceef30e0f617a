package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

// Login is a project's for a registry, with its password encrypted.
type Login struct {
	Username string
	Password []byte
}

// Login returns ErrNotFound if the project has none for the host.
func (s *Store) Login(ctx context.Context, project ProjectID, host string) (Login, error) {
	return one[Login](ctx, s.db, ErrNotFound, `SELECT username, password FROM registry_logins WHERE project_id = $1 AND host = $2`, project, host)
}

// Registries lists those that a project has a login for.
func (s *Store) Registries(ctx context.Context, project ProjectID) ([]api.Registry, error) {
	return all[api.Registry](ctx, s.db, `SELECT host, username, updated_at FROM registry_logins WHERE project_id = $1 ORDER BY host`, project)
}

// SetLogin refuses a new host once the project has limit.
func (s *Store) SetLogin(ctx context.Context, by Change, host string, login Login, limit int) (registry api.Registry, err error) {
	by.Action, by.Detail = "registry.login", host+", as "+login.Username
	err = s.audited(ctx, &by, func(tx pgx.Tx) (err error) {
		registry, err = one[api.Registry](ctx, tx, api.Problemf(api.CodeTooLarge, "the project has logins for %d registries; delete one", limit), `
			INSERT INTO registry_logins SELECT $1, $2, $3, $4 WHERE (SELECT count(*) FROM registry_logins WHERE project_id = $1 AND host <> $2) < $5
			ON CONFLICT (project_id, host) DO UPDATE SET username = $3, password = $4, updated_at = now() RETURNING host, username, updated_at`,
			by.Project, host, login.Username, login.Password, limit)
		return err
	})
	return registry, err
}

// DeleteLogin returns ErrNotFound if there is none.
func (s *Store) DeleteLogin(ctx context.Context, by Change, host string) error {
	by.Action, by.Detail = "registry.logout", host
	return s.audited(ctx, &by, func(tx pgx.Tx) error {
		_, err := one[struct{ Host string }](ctx, tx, ErrNotFound, `DELETE FROM registry_logins WHERE project_id = $1 AND host = $2 RETURNING host`, by.Project, host)
		return err
	})
}
