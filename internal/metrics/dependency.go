package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// ProbeTimeout is well within a scrape's, so that an outage is reported and does not fail the report.
const ProbeTimeout = 3 * time.Second

// Dependency reports whether something that the service needs is answering. Only a scrape
// calls probe, and then no more often than rest allows. A failure is always asked about again.
func (s Service) Dependency(name string, rest time.Duration, probe func(context.Context) error) {
	var mu sync.Mutex
	var answered time.Time
	s.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "yurt_dependency_up", Help: "1 if what the service depends on is answering it.", ConstLabels: prometheus.Labels{"dependency": name},
	}, func() float64 {
		// Begun before the lock, so that scrapes do not queue for a timeout each.
		ctx, cancel := context.WithTimeout(context.Background(), ProbeTimeout)
		defer cancel()
		mu.Lock()
		defer mu.Unlock()
		if time.Since(answered) >= rest {
			if probe(ctx) != nil {
				return 0
			}
			answered = time.Now()
		}
		return 1
	})
}
