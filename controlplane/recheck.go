package controlplane

import (
	"context"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	recheckInterval = time.Second
	// recheckPatience is how long a connection outlasts a database that cannot vouch for it.
	recheckPatience = 30 * time.Second
)

// rechecks ends open connections whose right has gone, on whichever replica that was
// revoked. Connections that rest on one right share one check of it.
type rechecks struct {
	mu     sync.Mutex
	rights map[any]*right
}

type right struct {
	// held ends with the reason that the right is lost.
	held    context.Context
	lose    context.CancelCauseFunc
	holders int
}

// while returns a context that also ends, with check's error, once that refuses. Calls
// with equal names must have equivalent checks.
func (s *Service) while(ctx context.Context, name any, check func(context.Context) error) (context.Context, context.CancelFunc) {
	all := &s.rechecks
	all.mu.Lock()
	defer all.mu.Unlock()
	r := all.rights[name]
	if r == nil || r.held.Err() != nil {
		r = &right{}
		r.held, r.lose = context.WithCancelCause(context.Background())
		if all.rights == nil {
			all.rights = map[any]*right{}
		}
		all.rights[name] = r
		go r.recheck(check)
	}
	r.holders++
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(r.held, func() { cancel(context.Cause(r.held)) })
	return ctx, sync.OnceFunc(func() {
		stop()
		cancel(nil)
		all.mu.Lock()
		defer all.mu.Unlock()
		if r.holders--; r.holders == 0 {
			r.lose(nil)
			if all.rights[name] == r {
				delete(all.rights, name)
			}
		}
	})
}

func (r *right) recheck(check func(context.Context) error) {
	for vouched := time.Now(); beacon.Sleep(r.held, recheckInterval); {
		// Cancelling a query would cost its connection, so the last holder's leaving does not.
		ctx, cancel := context.WithDeadline(context.Background(), vouched.Add(recheckPatience))
		err := check(ctx)
		cancel()
		switch code := api.CodeOf(err); {
		case err == nil:
			vouched = time.Now()
		case code != "" && code != api.CodeUnavailable:
			r.lose(err)
		case time.Since(vouched) >= recheckPatience:
			r.lose(api.Problemf(api.CodeUnavailable, "the database has not answered for %v", recheckPatience))
		}
	}
}
