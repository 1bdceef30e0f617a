package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

// Ceiling is nil if the tenant has none.
func (s *Store) Ceiling(ctx context.Context, tenant Tenant) (*api.Ceiling, error) {
	what, id, _ := tenant.row()
	row, err := one[struct{ Ceiling *api.Ceiling }](ctx, s.db, ErrNotFound, `SELECT ceiling FROM `+what+`s WHERE id = $1`, id)
	return row.Ceiling, err
}

// SetCeiling sets the ceiling of the change's tenant, or removes it if ceiling is nil.
func (s *Store) SetCeiling(ctx context.Context, ceiling *api.Ceiling, change Change) error {
	what, id, _ := change.row()
	return s.audited(ctx, &change, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `UPDATE `+what+`s SET ceiling = $2, ceiling_version = ceiling_version + 1 WHERE id = $1`, id, ceiling)
		return err
	})
}
