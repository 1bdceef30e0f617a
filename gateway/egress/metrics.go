package egress

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/metrics"
)

// These are in the metrics, and not in the audit log.
const verdictAllowed, verdictUnreachable api.Verdict = "allowed", "unreachable"

var (
	decisions = metrics.Gateway.NewCounterVec(prometheus.CounterOpts{
		Name: "yurt_egress_decisions_total", Help: "Guests' HTTP requests, DNS queries and other connections, by what became of them.",
	}, []string{"verdict", "protocol"})
	openConnections = metrics.Gateway.NewGauge(prometheus.GaugeOpts{
		Name: "yurt_egress_connections", Help: "Guests' open TCP connections and UDP associations.",
	})
	sandboxesServed = metrics.Gateway.NewGauge(prometheus.GaugeOpts{
		Name: "yurt_gateway_sandboxes", Help: "Sandboxes whose network this gateway serves.",
	})
)

// A series that began with its first event would hide that event from a rate.
func init() {
	for _, protocol := range []string{"dns", "udp", "tcp", "tls", "http", "https"} {
		for _, verdict := range []api.Verdict{verdictAllowed, api.VerdictDenied, api.VerdictRateLimited, api.VerdictUnavailable, verdictUnreachable} {
			decisions.WithLabelValues(string(verdict), protocol)
		}
	}
	decisions.WithLabelValues(string(api.VerdictInjected), "https")
}

func countDecision(verdict api.Verdict, protocol string) {
	decisions.WithLabelValues(string(verdict), protocol).Inc()
}
