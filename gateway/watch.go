package gateway

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// lookInterval is how often a watch looks. Nothing could wake it for a token that falls due.
const lookInterval = 250 * time.Millisecond

// markSeed keeps a mark from an earlier process from matching.
var markSeed = maphash.MakeSeed()

// Watch implements hostapi.Watcher.
func (p *policies) Watch(ctx context.Context, watch hostapi.Watch) (hostapi.Marks, error) {
	for deadline := time.Now().Add(watch.Wait); ; {
		queue := p.services.Audit
		marks := hostapi.Marks{Policies: maphash.Comparable(markSeed, p.orders.Load()), Audit: queue.Waiting() || queue.Traffic.Due()}
		for _, n := range p.known.Range {
			state, _ := p.describe(n.(*network))
			marks.Policies += maphash.Comparable(markSeed, state)
		}
		if marks != watch.Known || !time.Now().Before(deadline) || !beacon.Sleep(ctx, lookInterval) {
			return marks, ctx.Err()
		}
	}
}
