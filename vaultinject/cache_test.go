package vaultinject_test

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAValueRotatedInVaultIsCheckedAndUsed(t *testing.T) {
	w := newWorld(t)
	c := w.put("token", bearer("first"))
	g := w.guest(c)
	g.wantValue("first")
	w.patch(c, object{"value": "second\n"})
	g.wantValue("first")
	g.Age(fresh)
	g.wantValue("second")
	versions := Must(w.vault.Operator.KVv2("yurt-credentials").GetVersionsAsList(t.Context(), c.Scope+"/token"))(t)
	Equal(t, "the versions kept", len(versions), 1)

	for _, change := range []object{{"value": "third\r\nX-Evil: 1"}, {"value": ""}, {"value": 12345}, {"value": "fourth", "format": 2}} {
		w.patch(c, change)
		g.Age(fresh)
		g.wantRefusal(http.StatusForbidden, "cannot be used")
	}
	w.patch(c, object{"format": 1})
	g.Age(fresh)
	g.wantValue("fourth")
}

func TestDeleteLeavesNothingAndEndsTheCache(t *testing.T) {
	w := newWorld(t)
	tap := w.tap()
	c := w.put("token", limited("the-secret", api.RateLimit{Requests: 5}))
	g := w.guest(c)
	g.wantValue("the-secret")
	for range 2 {
		Check(t, w.keeper.Delete(t.Context(), w.tenant.Scope(api.ScopeProject), "token"))
	}
	for _, key := range []string{c.Scope + "/token", "limits/" + c.Scope + "/token"} {
		Equal(t, "whether "+key+" is left", Must(w.vault.Operator.Logical().Read("yurt-credentials/metadata/"+key))(t) != nil, false)
	}
	g.Age(fresh)
	g.wantRefusal(http.StatusForbidden, "not in Vault")
	calls := len(tap.seen(""))
	g.wantRefusal(http.StatusForbidden, "not in Vault")
	Equal(t, "the calls after a second refusal", len(tap.seen("")), calls)
}

func TestRequestsShareOneRead(t *testing.T) {
	w := newWorld(t)
	tap := w.tap()
	c := w.put("token", bearer("the-secret"))
	g := w.guest(c)
	var requests sync.WaitGroup
	for range 20 {
		requests.Go(func() {
			if value, err := g.send(); value != "the-secret" {
				t.Errorf("got %q, %v", value, err)
			}
		})
	}
	requests.Wait()
	g.keep(c)
	g.wantValue("the-secret")
	Equal(t, "the reads", len(tap.seen("/data/")), 1)
}

func TestKeepDefeatsAReadInFlight(t *testing.T) {
	w := newWorld(t)
	tap := w.tap()
	old := w.put("token", bearer("old-value"))
	g := w.guest(old)
	during := func(change func()) (*http.Request, error) {
		entered, release := tap.hold("/data/")
		out, result := get(origin), make(chan error)
		go func() { result <- g.inject(out, old) }()
		<-entered
		change()
		release()
		return out, <-result
	}
	out, err := during(func() { g.keep(w.put("token", bearer("new-value"))) })
	Check(t, err)
	Equal(t, "the header", out.Header.Get("Authorization"), "Bearer new-value")

	g.Age(fresh)
	_, err = during(func() { g.keep() })
	wantRefusal(t, err, http.StatusForbidden, "taken from this sandbox")
}

func TestASilentVaultDoesNotHoldUpACachedValue(t *testing.T) {
	w := newWorld(t)
	tap := w.tap()
	w.injector.SetPatience(time.Millisecond)
	g := w.guest(w.put("token", bearer("the-secret")))
	g.wantValue("the-secret")
	entered, release := tap.hold("/data/")
	defer release()
	g.Age(fresh)
	for range 5 {
		g.wantValue("the-secret")
	}
	<-entered
	Equal(t, "the reads", len(tap.seen("/data/")), 2)
}

func TestASilentVaultIsWaitedOutOnlyOnce(t *testing.T) {
	w := newWorld(t)
	tap := w.tap()
	w.injector.SetPatience(time.Millisecond)
	g := w.guest(w.put("token", bearer("the-secret")))
	_, release := tap.hold("/data/")
	defer release()
	w.injector.SetCallTimeout(time.Millisecond)
	g.wantRefusal(http.StatusServiceUnavailable, "out of reach")

	w.injector.SetCallTimeout(time.Hour)
	Eventually(t, func() error {
		g.wantRefusal(http.StatusServiceUnavailable, "out of reach")
		return holds("a second read", g.Reading())
	})
	release()
	Eventually(t, func() error { return errOf(g.send()) })
}
