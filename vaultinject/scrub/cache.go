package scrub

import (
	"slices"
	"sync"
	"weak"
)

// Cache spares a run of requests the making of a Scrubber each. It holds them only
// weakly, so one that is idle costs no memory. The zero Cache is ready for use.
type Cache struct {
	mu     sync.Mutex
	recent [8]weak.Pointer[Scrubber]
	next   int
}

// For is New, unless it has a Scrubber for the same secrets in the same order.
func (c *Cache) For(secrets []string) *Scrubber {
	c.mu.Lock()
	recent := c.recent
	c.mu.Unlock()
	for _, held := range recent {
		if s := held.Value(); s != nil && slices.Equal(*s.secrets, secrets) {
			return s
		}
	}
	s := New(secrets)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent[c.next], c.next = weak.Make(s), (c.next+1)%len(c.recent)
	return s
}
