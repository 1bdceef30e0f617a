package gateway

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/yurt-sandbox/yurt/internal/metrics"
)

// leaseEnds is nil while there is no lease.
var leaseEnds atomic.Pointer[time.Time]

var leaseLeft = metrics.Gateway.NewGaugeFunc(prometheus.GaugeOpts{
	Name: "yurt_gateway_lease_seconds", Help: "The time left of the host's lease. At 0 its guests have no network.",
}, func() float64 {
	if ends := leaseEnds.Load(); ends != nil {
		return max(0, time.Until(*ends).Seconds())
	}
	return 0
})
