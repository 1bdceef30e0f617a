// Package metrics holds what a process reports to Prometheus. A label never holds
// anything that a tenant or a guest chooses freely, since each value is kept for good.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// One program runs any of the services, so each has a registry, and shows only its own.
var (
	Control = newService()
	Host    = newService()
	Gateway = newService()
	Driver  = newService()
)

// Service makes one service's metrics.
type Service struct {
	promauto.Factory
	Registry *prometheus.Registry
}

func newService() Service {
	registry := prometheus.NewRegistry()
	return Service{promauto.With(registry), registry}
}

// Latencies are a histogram's buckets, in seconds, from a warm claim to a cold start.
var Latencies = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120}
