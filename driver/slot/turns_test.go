package slot

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAStalledClaimLosesItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var claims turns
		began := time.Now()
		take := func() func() { return Must(claims.takeFor(context.Background(), claimTurn))(t) }
		take()()
		var stalled []func()
		for range runtime.NumCPU() {
			stalled = append(stalled, take())
		}
		Equal(t, "the wait of one claim for each processor", time.Since(began), 0)
		next := take()
		Equal(t, "the wait of the next", time.Since(began), claimTurn)
		for _, done := range append(stalled, next) {
			done()
		}
		Equal(t, "the queues that are left", len(claims.queues), 0)
	})
}
