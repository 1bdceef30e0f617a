// Package monitor serves a service's metrics and health to those who watch it.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/yurt-sandbox/yurt/internal/metrics"
)

// The paths that each service answers.
const (
	MetricsPath = "/metrics"
	AlivePath   = "/healthz"
	ReadyPath   = "/readyz"
)

const readyTimeout = 5 * time.Second

// Readiness returns what keeps a service from serving, in words that anyone may read.
type Readiness func(context.Context) error

// Monitor is the handler of a service's --metrics-listen. It answers from before the service can.
type Monitor struct {
	*http.ServeMux
	ready atomic.Pointer[Readiness]
}

// New returns a Monitor whose service is still starting.
func New(service metrics.Service) *Monitor {
	m := &Monitor{ServeMux: http.NewServeMux()}
	m.Await("its settings")
	m.Handle("GET "+MetricsPath, service.Handler())
	RouteHealth(m.ServeMux, func(ctx context.Context) error { return (*m.ready.Load())(ctx) })
	service.OnScrape(func(report metrics.Report) {
		ctx, cancel := context.WithTimeout(context.Background(), metrics.ProbeTimeout)
		defer cancel()
		report(readyGauge, metrics.Flag((*m.ready.Load())(ctx) == nil))
	})
	return m
}

var readyGauge = metrics.NewGauge("yurt_ready", "1 if /readyz would answer 200.")

// Await says what the service's start is waiting for.
func (m *Monitor) Await(what string) {
	m.SetReadiness(func(context.Context) error { return errors.New("it is starting, and waits for " + what) })
}

// SetReadiness ends the start.
func (m *Monitor) SetReadiness(ready Readiness) { m.ready.Store(&ready) }

// RouteHealth serves the two checks. They log nothing, since they are asked every few seconds.
func RouteHealth(mux *http.ServeMux, ready Readiness) {
	answer := func(w http.ResponseWriter, err error) {
		w.Header().Set("Cache-Control", "no-store")
		if err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	}
	mux.HandleFunc("GET "+AlivePath, func(w http.ResponseWriter, _ *http.Request) { answer(w, nil) })
	mux.HandleFunc("GET "+ReadyPath, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()
		answer(w, ready(ctx))
	})
}
