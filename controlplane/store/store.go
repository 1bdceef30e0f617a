// Package store is the control plane's record, in PostgreSQL. Its statements decide
// every race: one that changes no row returns ErrConflict, and someone else won.
package store

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
)

//go:embed migrations/*.sql
var migrations embed.FS

// The store's own errors.
var (
	ErrNotFound = errors.New("no such row")
	ErrConflict = errors.New("the row has changed")
)

// plannedAnew, as a statement's first argument, is for one whose best index depends on the
// others. A prepared statement soon settles on one plan for all values.
const plannedAnew = pgx.QueryExecModeCacheDescribe

// serverSilence is when a server that has vanished, as in a failover, is given up. A slow
// statement is no silence, since the server's kernel still answers.
const serverSilence = 10 * time.Second

var impatientDialer = &net.Dialer{
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: serverSilence / 2, Interval: time.Second},
	Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			// A local socket refuses this, and has no need of it.
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(serverSilence.Milliseconds()))
		})
	},
}

// Store is a pool of connections to a migrated database.
type Store struct{ db *pgxpool.Pool }

// Open connects and applies any pending migration. Replicas may do so at once.
func Open(ctx context.Context, url string) (*Store, error) { return open(ctx, url, false) }

// OpenWarm is Open for a server. It keeps every connection open, since making one
// costs more than a create does, and a burst would make them all at once.
func OpenWarm(ctx context.Context, url string) (*Store, error) { return open(ctx, url, true) }

func open(ctx context.Context, url string, warm bool) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 16
	}
	if warm && !strings.Contains(url, "pool_min_conns") {
		config.MinConns = config.MaxConns
		// Opened together, they would otherwise all be renewed together.
		config.MaxConnLifetimeJitter = cmp.Or(config.MaxConnLifetimeJitter, config.MaxConnLifetime)
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, serverSilence)
	config.ConnConfig.DialFunc = impatientDialer.DialContext
	db, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := migrate(ctx, db); err != nil {
		db.Close()
		return nil, fmt.Errorf("migrate the database: %w", err)
	}
	return &Store{db}, nil
}

func migrate(ctx context.Context, db *pgxpool.Pool) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, stdlib.OpenDBFromPool(db), files, goose.WithSessionLocker(locker))
	if err != nil {
		return err
	}
	defer provider.Close()
	_, err = provider.Up(ctx)
	return err
}

// Close waits for the connections in use.
func (s *Store) Close() { s.db.Close() }

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return explain(s.db.Ping(ctx)) }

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
