package host

import (
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/host/archive/bucket"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/monitor"
)

// DriverPrefix is where the host service's monitor passes on the driver's answers. Merged
// into its own, the two processes' Go metrics would clash.
const DriverPrefix = "/driver"

// storeRest keeps a fleet from paying S3 for a request at every scrape.
const storeRest = time.Minute

var (
	transferSeconds = metrics.Host.NewHistogramVec(prometheus.HistogramOpts{
		Name: "yurt_snapshot_transfer_seconds", Help: "How long snapshots took to reach the store or to come from it.", Buckets: metrics.Latencies,
	}, []string{"direction"})
	transferBytes = metrics.Host.NewCounterVec(prometheus.CounterOpts{
		Name: "yurt_snapshot_transfer_bytes_total", Help: "Bytes of snapshots that were sent to the store or read from it.",
	}, []string{"direction"})
	transferFailures = metrics.Host.NewCounterVec(prometheus.CounterOpts{
		Name: "yurt_snapshot_transfer_failures_total", Help: "Uploads and fetches of snapshots that failed.",
	}, []string{"direction"})

	uploads, fetches = newDirection("upload"), newDirection("fetch")
)

type direction struct {
	seconds         prometheus.Observer
	bytes, failures prometheus.Counter
}

func newDirection(name string) direction {
	return direction{transferSeconds.WithLabelValues(name), transferBytes.WithLabelValues(name), transferFailures.WithLabelValues(name)}
}

func (d direction) since(began time.Time, result *error) {
	if *result != nil {
		d.failures.Inc()
	} else {
		d.seconds.Observe(time.Since(began).Seconds())
	}
}

var errNoDriver = errors.New("the driver is not answering")

// expose makes the driver all that the service needs to be ready. It takes claims without the store or Consul.
func expose(to *monitor.Monitor, driver hostapi.Client, objects bucket.Bucket) {
	ping := func(ctx context.Context) error {
		if driver.Ping(ctx) != nil {
			return errNoDriver
		}
		return nil
	}
	to.SetReadiness(ping)
	metrics.Host.Dependency("driver", 0, ping)
	metrics.Host.Dependency("store", storeRest, func(ctx context.Context) error { return bucket.Probe(ctx, objects) })

	// These paths alone, since the driver's socket also takes orders.
	for _, path := range []string{monitor.MetricsPath, monitor.AlivePath, monitor.ReadyPath} {
		to.Handle("GET "+DriverPrefix+path, &httputil.ReverseProxy{
			Transport: driver.HTTP.Transport,
			Rewrite: func(r *httputil.ProxyRequest) {
				r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.Path, r.Out.URL.RawPath, r.Out.URL.RawQuery = "http", "driver", path, "", ""
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
				http.Error(w, errNoDriver.Error(), http.StatusServiceUnavailable)
			},
		})
	}
}
