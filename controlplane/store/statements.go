package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/yurt-sandbox/yurt/api"
)

func (s *Store) exec(ctx context.Context, sql string, args ...any) error {
	_, err := s.db.Exec(ctx, sql, args...)
	return explain(err)
}

// change runs a statement that must affect a row.
func (s *Store) change(ctx context.Context, sql string, args ...any) error {
	tag, err := s.db.Exec(ctx, sql, args...)
	if err == nil && tag.RowsAffected() == 0 {
		return ErrConflict
	}
	return explain(err)
}

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// all scans columns into Row's fields, in order.
func all[Row any](ctx context.Context, db querier, sql string, args ...any) ([]Row, error) {
	rows, _ := db.Query(ctx, sql, args...)
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
	return found, explain(err)
}

// one returns ifNone when there is no row.
func one[Row any](ctx context.Context, db querier, ifNone error, sql string, args ...any) (Row, error) {
	found, err := all[Row](ctx, db, sql, args...)
	return first(found, err, ifNone)
}

func first[Row any](found []Row, err, ifNone error) (row Row, _ error) {
	if err != nil {
		return row, err
	}
	if len(found) == 0 {
		return row, ifNone
	}
	return found[0], nil
}

// column is all for a statement that gives one value a row.
func column[Value any](ctx context.Context, db querier, sql string, args ...any) ([]Value, error) {
	rows, _ := db.Query(ctx, sql, args...)
	found, err := pgx.CollectRows(rows, pgx.RowTo[Value])
	return found, explain(err)
}

// purgeIf calls remove if the statement returns a row, and commits only if that succeeds.
func (s *Store) purgeIf(ctx context.Context, remove func() error, statement string, args ...any) error {
	err := pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if _, err := one[struct{ Key string }](ctx, tx, ErrConflict, statement, args...); err != nil {
			return err
		}
		return remove()
	})
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return explain(err)
}

// explain tells an outage, which a caller can wait out, from a bug.
func explain(err error) error {
	const diskFull, brokenReference, deadlock = "53100", "23503", "40P01"
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	_, unconnected := errors.AsType[*pgconn.ConnectError](err)
	_, broken := errors.AsType[*net.OpError](err)
	switch {
	case api.CodeOf(err) != "":
		// It has been explained already, and may be Vault's from within a transaction.
		return err
	case refused && refusal.Code == diskFull:
		return fmt.Errorf("%w (%w)", api.Problemf(api.CodeDiskFull, "the database's disk is full"), err)
	case refused && refusal.Code == overQuota:
		return quotaExceeded(refusal.Detail)
	case refused && refusal.Code == projectDeleted:
		return errProjectDeleted
	case refused && refusal.Code == brokenReference:
		return ErrConflict
	case refused && refusal.Code == deadlock:
		return fmt.Errorf("%w (%w)", api.Problemf(api.CodeUnavailable, "the call crossed with another; try again"), err)
	case unconnected, broken, errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF), errors.Is(err, pgconn.ErrConnClosed),
		// The classes for a lost connection, exhausted resources and a shutdown.
		refused && slices.Contains([]string{"08", "53", "57"}, refusal.Code[:2]):
		return fmt.Errorf("%w (%w)", api.Problemf(api.CodeUnavailable, "the database is not answering; try again shortly"), err)
	default:
		return err
	}
}
