package authority

import (
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// A guest checks the dates of the whole chain, and not only of the leaf.
func TestChainVerifiesOnAClockThatIsBehind(t *testing.T) {
	w := newWorld(t)
	Check(t, w.verify(w.first, w.first.RootPEM, time.Now().Add(-backdating/2)))
}
