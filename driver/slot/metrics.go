package slot

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/internal/metrics"
)

var (
	claimSeconds = metrics.Driver.NewHistogramVec(prometheus.HistogramOpts{
		Name: "yurt_claim_seconds", Help: "How long claims took: of a warm VM as it is, or with a snapshot or volumes to furnish it with.", Buckets: metrics.Latencies,
	}, []string{"kind"})
	restoreSeconds = metrics.Driver.NewHistogramVec(prometheus.HistogramOpts{
		Name: "yurt_restore_seconds", Help: "How long VMs took to start from a base or from another snapshot.", Buckets: metrics.Latencies,
	}, []string{"from"})
	slotFailures = metrics.Driver.NewCounterVec(prometheus.CounterOpts{
		Name: "yurt_slot_failures_total", Help: "Slots that failed to start, or failed their claim.",
	}, []string{"during"})

	warmClaims, furnishedClaims    = claimSeconds.WithLabelValues("warm"), claimSeconds.WithLabelValues("furnished")
	baseRestores, snapshotRestores = restoreSeconds.WithLabelValues("base"), restoreSeconds.WithLabelValues("snapshot")
	failedStarts, failedClaims     = slotFailures.WithLabelValues("start"), slotFailures.WithLabelValues("claim")

	slotsGauge    = metrics.NewGauge("yurt_slots", "This host's slots in each state.", "state")
	diskFreeGauge = metrics.NewGauge("yurt_disk_free_bytes", "Room in the data directory's file system, and in the one that holds that.", "filesystem")
	diskSizeGauge = metrics.NewGauge("yurt_disk_size_bytes", "The sizes of those file systems.", "filesystem")
)

func timeClaim(claim hostapi.Claim, began time.Time) {
	claims := furnishedClaims
	if plain(claim) {
		claims = warmClaims
	}
	claims.Observe(time.Since(began).Seconds())
}

func (m *Manager) report(report metrics.Report) {
	counts := map[hostapi.SlotState]int{hostapi.SlotStarting: 0, hostapi.SlotWarm: 0, hostapi.SlotClaimed: 0, hostapi.SlotEnded: 0}
	m.mu.Lock()
	for _, s := range m.slots {
		counts[s.state()]++
	}
	m.mu.Unlock()
	for state, count := range counts {
		report(slotsGauge, float64(count), string(state))
	}
	data := string(m.config.DataDir)
	for name, dir := range map[string]string{"data": data, "parent": filepath.Dir(data)} {
		free, freeErr := disk.FreeMB(dir)
		if size, err := disk.SizeMB(dir); err == nil && freeErr == nil {
			report(diskFreeGauge, float64(free<<20), name)
			report(diskSizeGauge, float64(size<<20), name)
		}
	}
}

// ready reports whether a claim would find room.
func (m *Manager) ready(context.Context) error {
	err := m.requireSpace(0)
	if err != nil && api.CodeOf(err) == "" {
		return errors.New("the data directory cannot be measured")
	}
	return err
}
