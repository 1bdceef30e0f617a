package host

import (
	"context"
	"hash/maphash"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// watcher implements hostapi.Watcher.
type watcher struct {
	driver hostapi.Slots
	seed   maphash.Seed
}

// Watch looks at the snapshots each time the driver answers, which is at least every five seconds.
func (w watcher) Watch(ctx context.Context, watch hostapi.Watch) (hostapi.Marks, error) {
	for deadline := time.Now().Add(watch.Wait); ; {
		inventory, err := w.driver.Inventory(ctx, watch.Known.Inventory)
		if err != nil {
			return hostapi.Marks{}, err
		}
		snapshots, err := w.driver.Snapshots(ctx)
		marks := hostapi.Marks{Inventory: inventory.Version, Snapshots: maphash.String(w.seed, strings.Join(snapshots, " "))}
		if err != nil || marks != watch.Known || !time.Now().Before(deadline) {
			return marks, err
		}
	}
}
