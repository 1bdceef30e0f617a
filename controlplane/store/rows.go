package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// column is all for a statement that gives one value a row.
func column[Value any](ctx context.Context, db querier, sql string, args ...any) ([]Value, error) {
	rows, _ := db.Query(ctx, sql, args...)
	found, err := pgx.CollectRows(rows, pgx.RowTo[Value])
	return found, explain(err)
}
