package pool

import "time"

const (
	// A refill costs several creates' worth of CPU. It waits for a lull in them, but not for long.
	lull        = 100 * time.Millisecond
	maxHoldBack = 500 * time.Millisecond
	// rushSpan is about as long as a refill takes, so a pool needs what is taken within it.
	rushSpan = 5 * time.Second
	// rushHalfLife is how soon a rush that has not come again is half forgotten.
	rushHalfLife = 2 * time.Minute
)

// takings follows how quickly a pool's slots are claimed. A new leader starts afresh.
type takings struct {
	revision int64
	// spare is the jobs that the last pass left unclaimed.
	spare map[string]bool
	// recent has a time for each claim of the last rushSpan.
	recent []time.Time
	// unreplaced is when the first claim came that no pass has refilled.
	unreplaced time.Time
	rush       int
	rushAt     time.Time
}

// note counts as claimed each job that was spare, and is not among these.
func (t *takings) note(now time.Time, spare []string) {
	for _, job := range spare {
		delete(t.spare, job)
	}
	for range t.spare {
		if t.recent = append(t.recent, now); t.unreplaced.IsZero() {
			t.unreplaced = now
		}
	}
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
	if len(t.recent) > 0 && !t.unreplaced.IsZero() {
		if wait := min(lull-now.Sub(t.recent[len(t.recent)-1]), maxHoldBack-now.Sub(t.unreplaced)); wait > 0 {
			return wait
		}
	}
	t.unreplaced = time.Time{}
	return 0
}
