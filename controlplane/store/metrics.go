package store

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/metrics"
)

var (
	connectionsGauge = metrics.NewGauge("yurt_database_connections", "This replica's connections to PostgreSQL.", "state")
	limitGauge       = metrics.NewGauge("yurt_database_connections_limit", "The most connections that this replica's pool may have.")
)

// ReportTo has each scrape describe the pool of connections.
func (s *Store) ReportTo(service metrics.Service) {
	service.OnScrape(func(report metrics.Report) {
		pool := s.db.Stat()
		report(connectionsGauge, float64(pool.AcquiredConns()), "busy")
		report(connectionsGauge, float64(pool.IdleConns()), "idle")
		report(limitGauge, float64(pool.MaxConns()))
	})
	service.NewCounterFunc(prometheus.CounterOpts{Name: "yurt_database_wait_seconds_total", Help: "Time that statements have waited for a free connection."},
		func() float64 { return s.db.Stat().EmptyAcquireWaitTime().Seconds() })
}

// Census counts what the whole fleet has.
type Census struct {
	// Sandboxes leaves out the deleted.
	Sandboxes map[api.State]int
	Builds    int
}

// Census reads each sandbox that is not deleted, and so is not for every scrape.
func (s *Store) Census(ctx context.Context) (Census, error) {
	rows, err := all[struct {
		State api.State
		Count int
	}](ctx, s.db, `SELECT state, count(*) FROM sandboxes WHERE state <> 'deleted' GROUP BY state`)
	if err != nil {
		return Census{}, err
	}
	builds, err := one[struct{ Count int }](ctx, s.db, ErrNotFound, `SELECT count(*) FROM builds WHERE state = 'building'`)
	census := Census{Sandboxes: map[api.State]int{}, Builds: builds.Count}
	for _, row := range rows {
		census.Sandboxes[row.State] = row.Count
	}
	return census, err
}
