package egress

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/gateway/spool"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var smallQueue = spool.Limits{Total: mib, PerSandbox: 4 << 10, Reserve: 1 << 10}

func TestEveryRefusalInAFloodIsListedOrCounted(t *testing.T) {
	for _, c := range []struct {
		name   string
		limits spool.Limits
		closed bool
	}{
		{"over the rate", spool.DefaultLimits, false},
		{"with a full queue", smallQueue, false},
		{"with a full queue at Close", smallQueue, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			const workers, each = 4, refusalBurst
			w := newWorld(t, options{audit: c.limits})
			w.serve(overHTTP1, sayOK)
			g, neighbour := w.newGuest(), w.newGuest().withCredential()
			var flood sync.WaitGroup
			for range workers {
				flood.Go(func() {
					for i := range each {
						g.alias(fmt.Sprint("n", i, ".denied.test"))
					}
				})
			}
			flood.Wait()
			w.wantStatus("one more refusal", g.client(overHTTP1).getFrom("denied.test", "/"), http.StatusForbidden)
			w.wantStatus("the neighbour's injection", neighbour.client(overHTTP1).get("/"), http.StatusOK)
			w.wantStatus("the neighbour's refusal", neighbour.client(overHTTP1).getFrom("denied.test", "/"), http.StatusForbidden)
			if c.closed {
				g.stop()
			}

			settles(t, "the sum of listed and counted refusals", func() (sum int) {
				for _, event := range w.events(g) {
					sum += max(event.Count, 1)
				}
				return sum
			}, workers*each+1)
			if rows := len(w.events(g)); rows >= workers*each {
				t.Errorf("the flood took %d rows", rows)
			}
			var listed journal
			for _, event := range w.events(neighbour) {
				listed.add(fmt.Sprint(event.Verdict, " ", event.Host))
			}
			Equal(t, "the neighbour's events", listed.text(), "injected origin.test; denied denied.test")
		})
	}
}

func (g *guest) fillAuditQueue() {
	for g.audit(api.AuditEvent{Verdict: api.VerdictDenied}) == nil {
		continue
	}
}

func TestFullAuditQueueRefusesOnlyInjections(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		for _, when := range []string{"before the request", "while the origin is dialled"} {
			t.Run(when, func(t *testing.T) {
				w := newWorld(t, options{audit: smallQueue})
				var seen journal
				w.serve(v, func(_ http.ResponseWriter, in *http.Request) {
					seen.add(in.URL.Path + " " + in.Header.Get("Authorization"))
				})
				g, neighbour := w.newGuest().withCredential(securedPath), w.newGuest().withCredential()
				if when == "before the request" {
					g.fillAuditQueue()
				} else {
					w.greeted.Store(new(g.fillAuditQueue))
				}
				c := g.client(v)
				refused := c.get(securedPath)
				w.wantStatus("an injection", refused, http.StatusServiceUnavailable)
				Contains(t, "the refusal", refused.body, "audit log")
				w.wantStatus("a request with no credential", c.get("/open"), http.StatusOK)
				w.wantStatus("the neighbour", neighbour.client(v).get("/neighbour"), http.StatusOK)
				Equal(t, "what the origin got", seen.text(), "/open ; /neighbour Bearer "+secret)

				w.greeted.Store(nil)
				w.events(g)
				w.wantStatus("an injection once the queue is collected", c.get(securedPath), http.StatusOK)
				Equal(t, "what the origin got", seen.text(), securedPath+" Bearer "+secret)
			})
		}
	}, overHTTP1, overHTTP2)
}

func TestAuditHoldsNoSecretOrQuery(t *testing.T) {
	w := newWorld(t, options{})
	w.serve(overHTTP1, sayOK)
	g := w.newGuest().withCredential()
	w.wantStatus("an injection", g.client(overHTTP1).get("/path?private"), http.StatusOK)
	w.wantStatus("a refusal", g.client(overHTTP1).getFrom("denied.test", "/path?private"), http.StatusForbidden)
	events := w.events(g)
	Equal(t, "the number of events", len(events), 2)
	for _, event := range events {
		Equal(t, "the path", event.Path, "/path")
		lacks(t, "the event", fmt.Sprint(event), secret, "private")
	}
}
