package slot

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// turns lets as many VMs start at once as the host has processors. More would only
// starve what runs already, and each other past their deadlines. Each snapshot has its own
// queue, so that a guest which stalls holds up no other template.
type turns struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	places chan struct{}
	users  int
}

func (t *turns) take(ctx context.Context, base string) (done func(), _ error) {
	t.mu.Lock()
	q := t.queues[base]
	if q == nil {
		if t.queues == nil {
			t.queues = map[string]*queue{}
		}
		q = &queue{places: make(chan struct{}, runtime.NumCPU())}
		t.queues[base] = q
	}
	q.users++
	t.mu.Unlock()

	leave := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if q.users--; q.users == 0 {
			delete(t.queues, base)
		}
	}
	select {
	case q.places <- struct{}{}:
		return func() { <-q.places; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}

// takeFor has one queue for all, and so gives the turn to the next after limit.
func (t *turns) takeFor(ctx context.Context, limit time.Duration) (done func(), _ error) {
	done, err := t.take(ctx, "")
	if err != nil {
		return nil, err
	}
	done = sync.OnceFunc(done)
	time.AfterFunc(limit, done)
	return done, nil
}
