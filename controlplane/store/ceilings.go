package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

func ceilingRow(tenant Tenant) (table string, id int64) {
	if tenant.Project == 0 {
		return "organisations", tenant.Org
	}
	return "projects", int64(tenant.Project)
}

// Ceiling is nil if the tenant has none.
func (s *Store) Ceiling(ctx context.Context, tenant Tenant) (*api.Ceiling, error) {
	table, id := ceilingRow(tenant)
	row, err := one[struct{ Ceiling *api.Ceiling }](ctx, s.db, ErrNotFound, `SELECT ceiling FROM `+table+` WHERE id = $1`, id)
	return row.Ceiling, err
}

// SetCeiling sets the ceiling of the change's tenant, or removes it if ceiling is nil.
func (s *Store) SetCeiling(ctx context.Context, ceiling *api.Ceiling, change Change) error {
	table, id := ceilingRow(change.Tenant)
	return s.audited(ctx, &change, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `UPDATE `+table+` SET ceiling = $2, ceiling_version = ceiling_version + 1 WHERE id = $1`, id, ceiling)
		return err
	})
}
