package gateway

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestALeaseCountsFromTheInstantThatItNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lapses atomic.Int32
		l := newLease(func() { lapses.Add(1) })
		renew := func(what string, renewal hostapi.Renewal, held bool) hostapi.Instant {
			t.Helper()
			lease := Must(l.Renew(t.Context(), renewal))(t)
			Equal(t, "whether it is held "+what, lease.Held, held)
			return lease.Now
		}
		after := func(span time.Duration, want int32) {
			t.Helper()
			time.Sleep(span)
			synctest.Wait()
			Equal(t, "the lapses", lapses.Load(), want)
		}
		first := renew("by an earlier process's clock", hostapi.Renewal{From: hostapi.Instant{Process: "earlier"}, For: time.Hour}, false)
		after(40*time.Second, 0)
		second := renew("after a delay", hostapi.Renewal{From: first, For: time.Minute}, true)
		renew("after a shorter one", hostapi.Renewal{From: first, For: 41 * time.Second}, true)
		Equal(t, "the seconds left", testutil.ToFloat64(leaseLeft), 20)
		after(19*time.Second, 0)
		after(time.Second, 1)
		renew("after a repeat that came too late", hostapi.Renewal{From: first, For: time.Minute}, false)
		third := renew("anew", hostapi.Renewal{From: second, For: time.Minute}, true)
		renew("once it is ended", hostapi.Renewal{From: third, For: time.Minute, End: true}, false)
		Equal(t, "the seconds left then", testutil.ToFloat64(leaseLeft), 0)
		after(time.Hour, 2)
	})
}
