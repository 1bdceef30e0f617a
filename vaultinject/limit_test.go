package vaultinject_test

import (
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// limited has, unless told otherwise, a window that no test outlasts.
func limited(value string, limit api.RateLimit) api.SetCredential {
	if limit.WindowSeconds == 0 {
		limit.WindowSeconds = 3600
	}
	set := bearer(value)
	set.RateLimit = &limit
	return set
}

// drain counts the requests that are admitted before a 429.
func (g *guest) drain() (admitted int) {
	for ; admitted < 10000; admitted++ {
		if _, err := g.send(); err != nil {
			if refusal, _ := errors.AsType[*vaultinject.Refusal](err); refusal.Status != http.StatusTooManyRequests {
				g.w.Errorf("got %v, want a 429", err)
			}
			break
		}
	}
	return admitted
}

func TestALimitHoldsAcrossHosts(t *testing.T) {
	w := newWorld(t)
	c := w.put("token", limited("the-secret", api.RateLimit{Requests: 203}))
	var guests []*guest
	var tap *tap
	for range 3 {
		tap = w.tap()
		guests = append(guests, w.guest(c), w.guest(c))
	}
	var admitted atomic.Int64
	var requests sync.WaitGroup
	for _, g := range append(guests, guests...) {
		requests.Go(func() { admitted.Add(int64(g.drain())) })
	}
	requests.Wait()
	Equal(t, "the requests admitted", admitted.Load(), 203)

	calls := len(tap.seen(""))
	refusal := guests[5].wantRefusal(http.StatusTooManyRequests, "203 requests in 3600 s for all sandboxes")
	if wait := refusal.RetryAfter; wait <= 0 || wait > time.Hour || wait%time.Second != 0 {
		t.Errorf("RetryAfter is %v", wait)
	}
	Equal(t, "the calls after another refusal", len(tap.seen("")), calls)
}

func TestAnIdleHostStrandsLessThanABatch(t *testing.T) {
	w := newWorld(t)
	c := w.put("token", limited("the-secret", api.RateLimit{Requests: 100}))
	idle := w.guest(c)
	idle.wantValue("the-secret")
	w.useGateway(w.vault.Gateway)
	Equal(t, "the busy host's share", w.guest(c).drain(), 95)
	Equal(t, "what the idle host still had", idle.drain(), 4)
}

func TestARefusalUsesUpNoOtherLimit(t *testing.T) {
	w := newWorld(t)
	c := w.put("token", limited("the-secret", api.RateLimit{Requests: 10, PerSandbox: 4}))
	greedy := w.guest(c)
	Equal(t, "one sandbox's requests", greedy.drain(), 4)
	for range 20 {
		greedy.wantRefusal(http.StatusTooManyRequests, "for this sandbox")
	}

	scarce := limited("other-secret", api.RateLimit{Requests: 1})
	scarce.Bindings[0].Header = "X-Key"
	both := w.guest(c, w.put("scarce", scarce))
	both.wantValue("the-secret")
	for range 20 {
		Equal(t, "the one refused", both.wantRefusal(http.StatusTooManyRequests, "for all sandboxes").Credential, "scarce")
	}
	both.keep(c)
	Equal(t, "the rest of a second sandbox's", both.drain(), 3)
	Equal(t, "what is left for a third", w.guest(c).drain(), 2)
}

func TestAChangedLimitHoldsAtOnce(t *testing.T) {
	w := newWorld(t)
	g := w.guest()
	set := func(limit api.RateLimit) { g.keep(w.put("token", limited("the-secret", limit))) }
	set(api.RateLimit{Requests: 2})
	Equal(t, "at first", g.drain(), 2)
	set(api.RateLimit{Requests: 2})
	Equal(t, "once set again", g.drain(), 0)
	set(api.RateLimit{Requests: 1000})
	g.wantValue("the-secret")
	set(api.RateLimit{Requests: 2})
	Equal(t, "once lowered, with a batch in hand", g.drain(), 0)
	Check(t, w.keeper.Delete(t.Context(), w.tenant.Scope(api.ScopeProject), "token"))
	set(api.RateLimit{Requests: 2})
	Equal(t, "once deleted and set", g.drain(), 2)
	set(api.RateLimit{PerSandbox: 2})
	Equal(t, "for the sandbox", g.drain(), 2)
	set(api.RateLimit{PerSandbox: 5})
	Equal(t, "once that is raised", g.drain(), 3)
}

func TestAWindowEnds(t *testing.T) {
	w := newWorld(t)
	for name, limit := range map[string]api.RateLimit{"shared": {Requests: 1, WindowSeconds: 1}, "own": {PerSandbox: 1, WindowSeconds: 1}} {
		g := w.guest(w.put(name, limited("the-secret", limit)))
		g.wantValue("the-secret")
		Eventually(t, func() error { return holds("a refusal", errOf(g.send()) != nil) })
		Eventually(t, func() error { return errOf(g.send()) })
	}
}
