package host

import (
	"context"
	"hash/maphash"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// scriptedDriver changes its slots after one minute, and its snapshots after two.
type scriptedDriver struct {
	hostapi.Slots
	began time.Time
}

func (d scriptedDriver) Inventory(_ context.Context, known uint64) (hostapi.Inventory, error) {
	version := func() uint64 { return 1 + min(1, uint64(time.Since(d.began).Minutes())) }
	if version() == known {
		time.Sleep(5 * time.Second)
	}
	return hostapi.Inventory{Version: version()}, nil
}

func (d scriptedDriver) Snapshots(context.Context) ([]string, error) {
	if time.Since(d.began) < 2*time.Minute {
		return nil, nil
	}
	return []string{"snapshot"}, nil
}

func TestAWatchEndsWithAChangeOrItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		w, watch := watcher{scriptedDriver{began: began}, maphash.MakeSeed()}, hostapi.Watch{Wait: 10 * time.Minute}
		for _, want := range []struct {
			minutes              float64
			inventory, snapshots bool
		}{{0, true, true}, {1, true, false}, {2, false, true}, {12, false, false}} {
			marks, got := Must(w.Watch(t.Context(), watch))(t), want
			got.minutes, got.inventory, got.snapshots = time.Since(began).Minutes(), marks.Inventory != watch.Known.Inventory, marks.Snapshots != watch.Known.Snapshots
			Equal(t, "when it ended, and what had changed", got, want)
			watch.Known = marks
		}
	})
}
