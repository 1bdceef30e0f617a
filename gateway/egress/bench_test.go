package egress

import (
	"crypto/x509"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/gateway/spool"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var roomyQueue = spool.Limits{Total: gib, PerSandbox: gib, Reserve: gib}

// compare takes the routes in turn, so that a change in the machine's load falls on all alike.
func compare(b *testing.B, w *world, v wire, unit string, turn func(client) (amount float64)) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(originIdentity().pem))
	clients := []client{w.clientOf(w.listener.Addr().String(), roots, v)}
	for _, g := range []*guest{w.newGuest(), w.newGuest().withCredential()} {
		// Otherwise the figure would be workPerSecond, and say nothing of the cost.
		g.work.SetLimit(rate.Inf)
		clients = append(clients, g.client(v))
	}
	var amounts, seconds [3]float64
	for _, c := range clients {
		turn(c)
	}
	for b.Loop() {
		for i, c := range clients {
			began := time.Now()
			amounts[i] += turn(c)
			seconds[i] += time.Since(began).Seconds()
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, name := range []string{"direct", "gateway", "credential"} {
		if b.ReportMetric(amounts[i]/seconds[i], name+"-"+unit); i > 0 {
			b.ReportMetric(amounts[i]/seconds[i]/(amounts[0]/seconds[0]), name+"/direct")
		}
	}
}

func BenchmarkRequests(b *testing.B) {
	const workers, each = 8, 100
	for _, v := range []wire{overHTTP1, overHTTP2} {
		b.Run(string(v), func(b *testing.B) {
			w := newWorld(b, options{audit: roomyQueue})
			w.serve(v, sayOK)
			compare(b, w, v, "req/s", func(c client) float64 {
				var all sync.WaitGroup
				for range workers {
					all.Go(func() {
						for range each {
							if got := c.get("/"); got.body != "ok" {
								b.Error(got)
								return
							}
						}
					})
				}
				all.Wait()
				return workers * each
			})
		})
	}
}

func BenchmarkDownload(b *testing.B) {
	const size = 64 * mib
	for _, v := range []wire{overHTTP1, overHTTP2} {
		b.Run(string(v), func(b *testing.B) {
			w := newWorld(b, options{})
			w.serve(v, func(out http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(out, repeated(noise, size)) })
			compare(b, w, v, "MB/s", func(c client) float64 {
				reply := Must(c.RoundTrip(c.request(http.MethodGet, "/", nil)))(b)
				defer reply.Body.Close()
				Equal(b, "the size", Must(io.Copy(io.Discard, reply.Body))(b), size)
				return size / 1e6
			})
		})
	}
}

// The flood's clients and origin share the process, so the ratios overstate the gateway's part.
func BenchmarkNeighbourLatency(b *testing.B) {
	for _, flood := range []struct {
		name, host, path string
		reconnect        bool
	}{
		{"requests", originName, "/", false},
		{"refusals", "denied.test", "/", false},
		{"handshakes", originName, "/", true},
		{"downloads", originName, "/large", false},
	} {
		b.Run(flood.name, func(b *testing.B) {
			w := newWorld(b, options{bytesPerSecond: upstream.DefaultMegabits * 1e6 / 8})
			w.serve(overHTTP1, func(out http.ResponseWriter, in *http.Request) {
				if in.URL.Path == "/large" {
					_, _ = out.Write(noise)
				}
			})
			noisy, quiet := w.newGuest(), w.newGuest().client(overHTTP1)
			sample := func(into *[]time.Duration) {
				for range 200 {
					// The pause keeps the neighbour quiet, and under its own limit.
					time.Sleep(2 * time.Millisecond)
					began := time.Now()
					w.wantStatus("the neighbour", quiet.get("/"), http.StatusOK)
					*into = append(*into, time.Since(began))
				}
			}
			var alone, flooded []time.Duration
			for b.Loop() {
				sample(&alone)
				// A lasting flood has spent its burst.
				noisy.work.AllowN(time.Now(), int(noisy.work.Tokens()))
				stop := noisy.keepAsking(overHTTP1, func(c client) {
					request := Must(http.NewRequest(http.MethodGet, w.url(flood.host, flood.path), nil))(b)
					if reply, err := c.RoundTrip(request); err == nil {
						_, _ = io.Copy(io.Discard, reply.Body)
						_ = reply.Body.Close()
					}
					if flood.reconnect {
						c.CloseIdleConnections()
					}
				})
				sample(&flooded)
				stop()
			}
			slices.Sort(alone)
			slices.Sort(flooded)
			b.ReportMetric(0, "ns/op")
			for name, percent := range map[string]int{"p50": 50, "p99": 99} {
				before, during := alone[len(alone)*percent/100], flooded[len(flooded)*percent/100]
				b.ReportMetric(float64(before.Microseconds()), name+"-alone-µs")
				b.ReportMetric(float64(during.Microseconds()), name+"-flooded-µs")
				b.ReportMetric(float64(during)/float64(before), name+"-ratio")
			}
		})
	}
}
