package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	leaderLock    = 0x79757274 // "yurt"
	leaderChannel = "yurt_leader"
	// leaderCheck bounds how long a leader that is cut off goes on acting as one.
	leaderCheck = 3 * time.Second
	// leaderSilence is when the server hangs up on a leader, whose lock would otherwise outlive its machine by hours.
	leaderSilence = `'12s'`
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
	if _, err := conn.Exec(ctx, `SET idle_session_timeout = `+leaderSilence); err != nil {
		return explain(err)
	}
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
	terms.Add(1)
	defer terms.Add(-1)
	for due := time.Now().Add(leaderCheck); ; {
		wait, cancel := context.WithDeadline(ctx, due)
		_, err := conn.WaitForNotification(wait)
		cancel()
		if err == nil {
			nudged()
		}
		// The server counts only commands as signs of life, however many nudges it has sent.
		if (err == nil || errors.Is(err, context.DeadlineExceeded)) && !time.Now().Before(due) {
			check, cancel := context.WithTimeout(ctx, 2*leaderCheck)
			err, due = conn.Ping(check), time.Now().Add(leaderCheck)
			cancel()
		}
		if err != nil {
			return explain(err)
		}
	}
}

// terms counts the calls of Lead that hold the lock.
var terms atomic.Int32

// Leading reports whether this process is the leader.
func Leading() bool { return terms.Load() > 0 }

// Nudge tells the leader that there is work, sooner than it would look.
func (s *Store) Nudge(ctx context.Context) error { return s.exec(ctx, `NOTIFY `+leaderChannel) }
