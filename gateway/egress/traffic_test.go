package egress

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// traffic collects as the control plane does, and adds to sums by protocol and destination.
func (w *world) traffic(sums map[string][3]int64) string {
	ledger := w.services.Audit.Traffic
	for batch := ledger.Next(hostapi.BatchID{}); len(batch.Counts) > 0; batch = ledger.Next(batch.BatchID) {
		for _, c := range batch.Counts {
			key := fmt.Sprint(c.Protocol, " ", c.Host, ":", c.Port)
			sum := sums[key]
			sums[key] = [3]int64{sum[0] + c.Connections, sum[1] + c.SentBytes, sum[2] + c.ReceivedBytes}
		}
	}
	return fmt.Sprint(sums)
}

// countedConn is the guest's own count.
type countedConn struct {
	net.Conn
	sent, received *atomic.Int64
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

func (c countedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.sent.Add(int64(n))
	return n, err
}

func TestTrafficIsWhatTheGuestSentAndReceived(t *testing.T) {
	for _, c := range []struct {
		wire     wire
		protocol string
		// decisions is how many the two requests take.
		decisions float64
	}{{plainHTTP, "http", 2}, {overHTTP1, "https", 2}, {overHTTP2, "https", 2}, {overHTTP1, "tls", 1}} {
		t.Run(c.protocol+" "+string(c.wire), func(t *testing.T) {
			w := newWorld(t, options{})
			w.serve(c.wire, func(out http.ResponseWriter, in *http.Request) {
				_, _ = io.Copy(io.Discard, in.Body)
				out.Header().Set("Content-Length", fmt.Sprint(mib))
				_, _ = io.Copy(out, repeated(noise, mib))
			})
			rule := api.Rule{Host: w.host(originName)}
			if c.protocol == "tls" {
				rule.TLS = api.TLSPassthrough
			}
			g := w.newGuest(rule, api.Rule{Host: w.host("unknown.test")})
			if c.protocol == "tls" {
				g.roots.AppendCertsFromPEM([]byte(originIdentity().pem))
			}
			allowed := decisions.WithLabelValues(string(verdictAllowed), c.protocol)
			denied := decisions.WithLabelValues(string(api.VerdictDenied), w.scheme)
			allowedBefore, deniedBefore := testutil.ToFloat64(allowed), testutil.ToFloat64(denied)
			w.wantStatus("a denied host", g.client(c.wire).getFrom("denied.test", "/"), http.StatusForbidden)
			w.wantStatus("a host that is not there", g.client(c.wire).getFrom("unknown.test", "/"), http.StatusBadGateway)

			var sent, received atomic.Int64
			client := g.client(c.wire)
			client.DialContext = func(context.Context, string, string) (net.Conn, error) {
				return countedConn{g.connect(), &sent, &received}, nil
			}
			sums := map[string][3]int64{}
			for range 2 {
				w.wantStatus("an upload", client.send(client.request(http.MethodPost, "/", repeated(noise, 100_000))), http.StatusOK)
				// The connection is still open.
				Eventually(t, func() error {
					got, want := w.traffic(sums), fmt.Sprint(map[string][3]int64{c.protocol + " " + w.host(originName): {1, sent.Load(), received.Load()}})
					if got != want {
						return fmt.Errorf("the traffic is %s, want %s", got, want)
					}
					return nil
				})
			}
			Equal(t, "the decisions to allow and to deny", [2]float64{testutil.ToFloat64(allowed) - allowedBefore, testutil.ToFloat64(denied) - deniedBefore}, [2]float64{c.decisions, 1})
			gauges := func() int { return int(100*testutil.ToFloat64(sandboxesServed) + testutil.ToFloat64(openConnections)) }
			settles(t, "100 for each sandbox and 1 for each connection", gauges, 103)
			g.stop()
			settles(t, "the same after the sandbox's end", gauges, 0)
		})
	}
}

func TestAnUploadCountsBeforeItIsAnswered(t *testing.T) {
	w, arrived := newWorld(t, options{}), make(chan struct{})
	w.serve(plainHTTP, func(_ http.ResponseWriter, in *http.Request) {
		_, _ = io.ReadFull(in.Body, make([]byte, 4))
		close(arrived)
		_, _ = io.Copy(io.Discard, in.Body)
	})
	sent := Must(fmt.Fprintf(w.newGuest().connect(), "PUT / HTTP/1.1\r\nHost: %s\r\nTransfer-Encoding: chunked\r\n\r\n4\r\ndata\r\n", w.host(originName)))(t)
	await(t, "the upload", arrived)
	Equal(t, "the traffic", w.traffic(map[string][3]int64{}), fmt.Sprintf("map[http %s:[1 %d 0]]", w.host(originName), sent))
}
