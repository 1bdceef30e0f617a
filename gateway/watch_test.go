package gateway

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/gateway/egress"
	"github.com/yurt-sandbox/yurt/gateway/spool"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAWatchEndsWithAChangeOrItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &policies{services: egress.Services{Audit: Must(spool.Open(t.TempDir(), spool.DefaultLimits))(t)}}
		n := &network{egress: &egress.Sandbox{}}
		p.known.Store("sandbox", n)
		watch := hostapi.Watch{Wait: time.Hour}
		watch.Known = Must(p.Watch(t.Context(), watch))(t)
		after := func(what string, change func(), policies, audit bool) {
			t.Helper()
			began := time.Now()
			time.AfterFunc(time.Minute, change)
			marks := Must(p.Watch(t.Context(), watch))(t)
			Equal(t, "whether it ended early, with other policies and with events after "+what,
				[3]bool{time.Since(began) < time.Minute+time.Second, marks.Policies != watch.Known.Policies, marks.Audit}, [3]bool{policies || audit, policies, audit})
			watch.Known = marks
		}
		after("nothing", func() {}, false, false)
		after("a guest's refusal", func() { n.mu.Lock(); n.unprepared = "refused"; n.mu.Unlock() }, true, false)
		after("an order that left no trace", func() { _, _ = p.Enforce(t.Context(), hostapi.Egress{Allow: []api.Rule{{Host: "a b"}}}) }, true, false)
		after("a network's end", func() { p.known.Delete("sandbox") }, true, false)
		after("an event", func() { Check(t, p.services.Audit.Append(api.AuditEvent{})) }, false, true)
	})
}

// A control plane that ignores the request must not be kept calling.
func TestTrafficAsksToBeCollectedEveryFewSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &policies{services: egress.Services{Audit: Must(spool.Open(t.TempDir(), spool.DefaultLimits))(t)}}
		go p.services.Audit.Run(t.Context())
		watch := hostapi.Watch{Wait: time.Hour}
		watch.Known = Must(p.Watch(t.Context(), watch))(t)
		wait := func() time.Duration {
			began := time.Now()
			Must(p.Watch(t.Context(), watch))(t)
			return time.Since(began).Truncate(time.Second)
		}
		asks := func() bool { return Must(p.Audit(t.Context(), ""))(t).Traffic }
		p.services.Audit.Traffic.Meter("sandbox").Line().Reach("tcp", "origin.test", 22)
		for _, want := range []time.Duration{time.Second, 5 * time.Second, 5 * time.Second} {
			Equal(t, "the wait", wait(), want)
			Equal(t, "whether it asks, and at once again", [2]bool{asks(), asks()}, [2]bool{true, false})
		}
		batch := Must(p.Traffic(t.Context(), hostapi.BatchID{}))(t)
		Equal(t, "the counts kept meanwhile", len(batch.Counts), 1)
		Must(p.Traffic(t.Context(), batch.BatchID))(t)
		Equal(t, "the wait with an open connection that is quiet", wait(), time.Hour)
	})
}
