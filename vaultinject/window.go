package vaultinject

import (
	"context"
	"time"
)

// window counts requests from its first until the limit's length has passed.
type window struct {
	Started time.Time `json:"started"`
	Used    int       `json:"used"`
}

// over is also true of a start so far ahead that only a wrong clock can have set it.
func (w *window) over(length time.Duration) bool {
	return w == nil || time.Since(w.Started).Abs() >= length
}

// takeOwn counts a request against the per-sandbox limit.
func (s *Session) takeOwn(_ context.Context, in injection) (refund func(), err error) {
	limit, length := in.terms.RateLimit.PerSandbox, seconds(in.terms.RateLimit.WindowSeconds)
	if limit == 0 {
		return func() {}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.windows[in.address]
	if w.over(length) {
		if s.windows == nil {
			s.windows = map[address]*window{}
		}
		w = &window{Started: time.Now()}
		s.windows[in.address] = w
	}
	if w.Used >= limit {
		return nil, overLimit(in.name, limit, "this sandbox", length, w.Started.Add(length))
	}
	w.Used++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		w.Used--
	}, nil
}
