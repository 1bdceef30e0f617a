// Package metrics holds what a process reports to Prometheus. A label never holds
// anything that a tenant or a guest chooses freely, since each value is kept for good.
package metrics

import (
	"net/http"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/yurt-sandbox/yurt/internal/version"
)

// One program runs any of the services, so each has a registry, and shows only its own.
var (
	Control = NewService()
	Host    = NewService()
	Gateway = NewService()
	Driver  = NewService()
)

// Service makes one service's metrics.
type Service struct {
	promauto.Factory
	Registry *prometheus.Registry
	// These two are kept by package requestlog.
	Requests       *prometheus.CounterVec
	RequestSeconds *prometheus.HistogramVec
	handler        http.Handler
}

// scrapesAtOnce is more than any Prometheus needs, and keeps a flood of them from starving the service.
const scrapesAtOnce = 16

// NewService has only what every process reports.
func NewService() Service {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s := Service{Factory: promauto.With(registry), Registry: registry}
	s.NewGauge(prometheus.GaugeOpts{
		Name: "yurt_build_info", Help: "Always 1, with the release in its labels.",
		ConstLabels: prometheus.Labels{"version": version.Number, "go_version": runtime.Version()},
	}).Set(1)
	s.Requests = s.NewCounterVec(prometheus.CounterOpts{Name: "yurt_requests_total", Help: "Requests that have ended."}, []string{"api", "operation", "status"})
	s.RequestSeconds = s.NewHistogramVec(prometheus.HistogramOpts{
		Name: "yurt_request_seconds", Help: "How long requests took, which for a stream is as long as it was open.", Buckets: Latencies,
	}, []string{"api", "operation"})
	s.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: scrapesAtOnce, Timeout: 30 * time.Second})
	return s
}

// Handler answers a scrape.
func (s Service) Handler() http.Handler { return s.handler }

// Latencies are a histogram's buckets, in seconds, from a warm claim to a cold start.
var Latencies = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120}
