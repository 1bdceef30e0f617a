package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	leaderLock    = 0x79757274 // "yurt"
	leaderChannel = "yurt_leader"
	// leaderCheck bounds how long a leader that is cut off goes on acting as one.
	leaderCheck = 5 * time.Second
)

// Lead waits until this replica is the leader, and runs lead for as long as it is.
// Each Nudge from any replica calls nudged. Two leaders can overlap briefly, which
// costs some spare slots and nothing else.
func (s *Store) Lead(ctx context.Context, nudged func(), lead func(context.Context)) error {
	conn, err := pgx.ConnectConfig(ctx, s.db.Config().ConnConfig)
	if err != nil {
		return explain(err)
	}
	defer conn.Close(context.WithoutCancel(ctx))
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock($1)`, leaderLock); err != nil {
		return explain(err)
	}
	if _, err := conn.Exec(ctx, `LISTEN `+leaderChannel); err != nil {
		return explain(err)
	}

	term, end := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() { defer close(stopped); lead(term) }()
	defer func() { end(); <-stopped }()
	for {
		wait, cancel := context.WithTimeout(ctx, leaderCheck)
		_, err := conn.WaitForNotification(wait)
		cancel()
		if err == nil {
			nudged()
		} else if errors.Is(err, context.DeadlineExceeded) {
			check, cancel := context.WithTimeout(ctx, leaderCheck)
			err = conn.Ping(check)
			cancel()
		}
		if err != nil {
			return explain(err)
		}
	}
}

// Nudge tells the leader that there is work, sooner than it would look.
func (s *Store) Nudge(ctx context.Context) error { return s.exec(ctx, `NOTIFY `+leaderChannel) }
