package pool

import (
	"fmt"
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// claim has a pass find that so many of the last pass's slots have gone.
func claim(t *takings, now time.Time, count int) {
	var jobs []string
	for n := range count {
		jobs = append(jobs, fmt.Sprint("job", n))
	}
	t.note(now, jobs, 0)
	t.note(now, nil, 0)
}

func TestAPoolGrowsToItsLargestRushAndShrinksByHalves(t *testing.T) {
	var seen takings
	pool, now := Pool{Warm: 2, WarmMax: 30}, time.Now()
	after := func(wait time.Duration, claims, want int) {
		t.Helper()
		now = now.Add(wait)
		claim(&seen, now, claims)
		Equal(t, "the target", seen.target(pool), want)
	}
	after(0, 1, 2)
	after(time.Second, 11, 12)
	after(time.Minute, 8, 12)
	after(time.Second, 40, 30)
	after(rushHalfLife, 0, 30)
	for _, want := range []int{24, 12, 6, 3, 2, 2} {
		after(rushHalfLife+time.Second, 0, want)
	}
	after(time.Second, 9, 9)
	Equal(t, "the target of a pool with no maximum", seen.target(Pool{Warm: 2}), 2)
}

func TestARefillWaitsForALullButNotForLong(t *testing.T) {
	var seen takings
	began := time.Now()
	Equal(t, "the wait with nothing claimed", seen.holdBack(began), 0)
	claim(&seen, began, 1)
	Equal(t, "the wait after one claim", seen.holdBack(began), lull)
	Equal(t, "the wait after a lull", seen.holdBack(began.Add(lull)), 0)

	began = began.Add(time.Second)
	for since := time.Duration(0); since < maxStream; since += lull / 2 {
		claim(&seen, began.Add(since), 1)
		Equal(t, fmt.Sprint("the wait after ", since, " of claims"), seen.holdBack(began.Add(since)), lull)
	}
	claim(&seen, began.Add(maxStream), 1)
	Equal(t, "the wait while claims keep coming", seen.holdBack(began.Add(maxStream)), 0)
}

func TestARefillWaitsForClaimsThatAreUnderWay(t *testing.T) {
	var seen takings
	began, spare := time.Now(), []string{"a", "b", "c"}
	after := func(since time.Duration, left int, want time.Duration) {
		t.Helper()
		seen.note(began.Add(since), spare[:left], left)
		Equal(t, "the wait", seen.holdBack(began.Add(since)), want)
	}
	after(0, 3, lull)
	after(2*maxStream, 2, lull)
	after(maxHoldBack-lull/2, 1, lull/2)
	after(maxHoldBack, 1, 0)
	after(maxHoldBack+lull, 1, 0)
}
