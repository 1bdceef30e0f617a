package pool

import "time"

const (
	// A refill costs several creates' worth of CPU. It waits for a lull in claims, but
	// not while new ones keep coming for maxStream, and never beyond maxHoldBack.
	lull        = 100 * time.Millisecond
	maxStream   = 500 * time.Millisecond
	maxHoldBack = 2 * time.Second
	// rushSpan is about as long as a refill takes, so a pool needs what is taken within it.
	rushSpan = 5 * time.Second
	// rushHalfLife is how soon a rush that has not come again is half forgotten.
	rushHalfLife = 2 * time.Minute
)

// takings follows how quickly a pool's slots are claimed. A new leader starts afresh.
type takings struct {
	revision int64
	// spare is the jobs that the last pass left unclaimed, and claiming the claims that it saw under way.
	spare    map[string]bool
	claiming int
	// recent has a time for each claim of the last rushSpan.
	recent []time.Time
	rush   int
	rushAt time.Time
	// Of the claims that no pass has refilled, these are when the first and the last
	// began, and when any was last seen.
	first, last, seen time.Time
}

// note counts as claimed each job that was spare, and is not among these.
func (t *takings) note(now time.Time, spare []string, claiming int) {
	for _, job := range spare {
		delete(t.spare, job)
	}
	claimed := len(t.spare)
	for range claimed {
		t.recent = append(t.recent, now)
	}
	if claimed+claiming > 0 {
		t.seen = now
	}
	if claimed+claiming > t.claiming {
		if t.last = now; t.first.IsZero() {
			t.first = now
		}
	}
	t.claiming = claiming
	t.expect(spare)
	for len(t.recent) > 0 && now.Sub(t.recent[0]) > rushSpan {
		t.recent = t.recent[1:]
	}
	if now.Sub(t.rushAt) > rushHalfLife {
		t.rush, t.rushAt = t.rush/2, now
	}
	if len(t.recent) >= t.rush {
		t.rush, t.rushAt = len(t.recent), now
	}
}

// expect names the jobs that are spare, until they are claimed.
func (t *takings) expect(spare []string) {
	t.spare = map[string]bool{}
	for _, job := range spare {
		t.spare[job] = true
	}
}

// target is how many slots would have served the largest recent rush, within the pool's bounds.
func (t *takings) target(p Pool) int { return max(p.Warm, min(t.rush, p.WarmMax)) }

// holdBack is how much longer a refill should wait. At 0 it is taken to go ahead.
func (t *takings) holdBack(now time.Time) time.Duration {
	if !t.first.IsZero() && t.last.Sub(t.first) < maxStream {
		if wait := min(lull-now.Sub(t.seen), maxHoldBack-now.Sub(t.first)); wait > 0 {
			return wait
		}
	}
	t.first = time.Time{}
	return 0
}
