package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/metrics"
)

var (
	transitionSeconds = metrics.Control.NewHistogramVec(prometheus.HistogramOpts{
		Name: "yurt_transition_seconds", Help: "How long the lifecycle's transitions took, of those that succeeded.", Buckets: metrics.Latencies,
	}, []string{"transition"})
	transitionFailures = metrics.Control.NewCounterVec(prometheus.CounterOpts{
		Name: "yurt_transition_failures_total", Help: "Attempts at a transition that failed.",
	}, []string{"transition"})
	buildSeconds = metrics.Control.NewHistogramVec(prometheus.HistogramOpts{
		Name: "yurt_build_seconds", Help: "How long builds of templates took, from their request to their end.",
		Buckets: []float64{1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600},
	}, []string{"outcome"})
)

// The values of the label transition.
var (
	pausing      = newTiming("pause")
	resuming     = newTiming("resume")
	suspending   = newTiming("suspend")
	restoring    = newTiming("restore")
	forking      = newTiming("fork")
	snapshotting = newTiming("snapshot")
	deleting     = newTiming("delete")

	timingOf = map[api.State]timing{api.StatePausing: pausing, api.StateWaking: resuming, api.StateSuspending: suspending, api.StateRestoring: restoring}
)

// The values of the label outcome. A broken build is one that Yurt failed, and not its author.
var (
	readyBuilds  = buildSeconds.WithLabelValues("ready")
	failedBuilds = buildSeconds.WithLabelValues("failed")
	brokenBuilds = buildSeconds.WithLabelValues("broken")
)

// timing measures one kind of transition. Its series exist from the start, or a rate would miss the first failure.
type timing struct {
	seconds  prometheus.Observer
	failures prometheus.Counter
}

func newTiming(name string) timing {
	return timing{transitionSeconds.WithLabelValues(name), transitionFailures.WithLabelValues(name)}
}

// since does not count a transition that its caller gave up, or that another overtook.
func (t timing) since(began time.Time, result *error) {
	switch err := *result; {
	case err == nil:
		t.seconds.Observe(time.Since(began).Seconds())
	case !errors.Is(err, store.ErrConflict) && !errors.Is(err, context.Canceled) && api.CodeOf(err) != api.CodeOvertaken:
		t.failures.Inc()
	}
}
