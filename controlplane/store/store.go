// Package store is the control plane's record, in PostgreSQL. Its statements decide
// every race: one that changes no row returns ErrConflict, and someone else won.
package store

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	"golang.org/x/sys/unix"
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
