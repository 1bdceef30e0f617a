package edge

import (
	"log/slog"
	"net/http"

	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/monitor"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

// Observe answers a balancer's checks itself, and logs and counts the requests that it passes on.
func Observe(service *controlplane.Service, adapters http.Handler, log *slog.Logger) http.Handler {
	checks, recorded := http.NewServeMux(), requestlog.Public(metrics.Control, log, adapters)
	monitor.RouteHealth(checks, service.Ready)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == monitor.AlivePath || r.URL.Path == monitor.ReadyPath {
			checks.ServeHTTP(w, r)
		} else {
			recorded.ServeHTTP(w, r)
		}
	})
}
