package vaultinject

import (
	"context"
	"maps"
	"sync"
	"time"
)

// batchesPerWindow trades calls to Vault against requests stranded on an idle host.
const batchesPerWindow = 20

// sharedLimit is part of an allowance's key, so a changed limit starts with nothing in hand.
type sharedLimit struct {
	address
	requests int
	length   time.Duration
}

// allowance is what a gateway has drawn from a credential's counter in Vault. It
// spends only what it drew, and only in that window, so hosts never exceed the limit.
type allowance struct {
	ends time.Time
	left int
	// exhausted means that the counter had no more, when the credential was as of written.
	exhausted bool
	written   time.Time
	// drawing is closed when the draw under way ends, and is nil between draws.
	drawing chan struct{}
	failed  time.Time
}

type allowances struct {
	mu      sync.Mutex
	byLimit map[sharedLimit]*allowance
	swept   time.Time
}

// of finds or makes an allowance. The caller holds mu.
func (all *allowances) of(limit sharedLimit) *allowance {
	if now := time.Now(); now.Sub(all.swept) > time.Minute {
		all.swept = now
		maps.DeleteFunc(all.byLimit, func(_ sharedLimit, a *allowance) bool { return a.drawing == nil && now.After(a.ends) })
	}
	if all.byLimit == nil {
		all.byLimit = map[sharedLimit]*allowance{}
	}
	if all.byLimit[limit] == nil {
		all.byLimit[limit] = &allowance{}
	}
	return all.byLimit[limit]
}

// takeShared counts a request against the limit for all sandboxes.
func (s *Session) takeShared(ctx context.Context, in injection) (refund func(), err error) {
	limit := sharedLimit{in.address, in.terms.RateLimit.Requests, seconds(in.terms.RateLimit.WindowSeconds)}
	if limit.requests == 0 {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.injector.timing.call)
	defer cancel()
	for {
		refund, drawing, err := s.spend(limit, in)
		if drawing == nil {
			return refund, err
		}
		select {
		case <-drawing:
		case <-ctx.Done():
			return nil, vaultDown(in.name)
		}
	}
}

// spend takes one request from the allowance, refuses it, or returns a draw to wait for.
func (s *Session) spend(limit sharedLimit, in injection) (refund func(), drawing <-chan struct{}, err error) {
	s.mu.Lock()
	t, dropped := s.token, in.life.Err() != nil
	s.mu.Unlock()
	if dropped {
		return nil, nil, errSuperseded
	}
	all := &s.injector.allowances
	all.mu.Lock()
	defer all.mu.Unlock()
	a := all.of(limit)
	if in.written.After(a.written) {
		// The credential may have been deleted, counter and all, and set again.
		a.written, a.exhausted = in.written, false
	}
	ends := a.ends
	switch open := time.Now().Before(ends); {
	case open && a.left > 0:
		a.left--
		return func() {
			all.mu.Lock()
			defer all.mu.Unlock()
			if a.ends.Equal(ends) {
				a.left++
			}
		}, nil, nil
	case open && a.exhausted:
		return nil, nil, overLimit(in.name, limit.requests, "all sandboxes", limit.length, ends)
	case time.Since(a.failed) < s.injector.timing.retry:
		return nil, nil, vaultDown(in.name)
	case a.drawing == nil:
		a.drawing = make(chan struct{})
		go s.refill(t, limit, a)
	}
	return nil, a.drawing, nil
}

// refill outlives the request that began it, or a guest could waste batches by hanging up.
func (s *Session) refill(t *token, limit sharedLimit, a *allowance) {
	ctx, cancel := context.WithTimeout(context.Background(), s.injector.timing.call)
	defer cancel()
	w, drawn, err := s.draw(ctx, t, limit)
	// One sandbox's dead token is no reason to refuse the others.
	tokenDied := denied(err) && denied(s.confirm(ctx, t))

	all := &s.injector.allowances
	all.mu.Lock()
	defer all.mu.Unlock()
	close(a.drawing)
	a.drawing = nil
	if err == nil {
		if ends := w.Started.Add(limit.length); !ends.Equal(a.ends) {
			a.ends, a.left = ends, 0
		}
		a.left += drawn
		a.exhausted = w.Used >= limit.requests
	} else if !tokenDied {
		a.failed = time.Now()
		s.injector.log.Warn("cannot count against a rate limit in Vault", "scope", limit.scope, "credential", limit.name, "error", err)
	}
}

// draw takes a batch from the counter, and returns the counter as it left it.
func (s *Session) draw(ctx context.Context, t *token, limit sharedLimit) (w *window, drawn int, err error) {
	path := s.injector.mounts.dataPath(limit.counterKey())
	for {
		counter, err := readRecord[window](ctx, t.client, path)
		if err != nil {
			return nil, 0, err
		}
		if w = counter.Data; w.over(limit.length) {
			w = &window{Started: time.Now().UTC()}
		}
		if drawn = min(max(1, limit.requests/batchesPerWindow), limit.requests-w.Used); drawn <= 0 {
			return w, 0, nil
		}
		w.Used += drawn
		if swapped, err := swapRecord(ctx, t.client, path, counter.Metadata.Version, w); swapped || err != nil {
			return w, drawn, err
		}
	}
}
