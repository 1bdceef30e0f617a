package vaultinject_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func (g *guest) learn(host string) string {
	g.Learn(g.w.Context(), target(host).Host, g.credentials)
	return strings.Join(g.Traces(target(host)), " ")
}

func TestLearningReadsEachVersionOnceAndUsesNoLimit(t *testing.T) {
	w := newWorld(t)
	tap := w.tap()
	g := w.guest(w.put("token", limited("value-1", api.RateLimit{Requests: 1, PerSandbox: 1})))
	Equal(t, "another host's traces", g.learn("other.test"), "")
	Equal(t, "the reads for another host", len(tap.seen("/token")), 0)
	Equal(t, "the traces on another port", g.learn("api.origin.test:80"), "value-1")
	g.Age(stale)
	Equal(t, "the traces later", g.learn("api.origin.test"), "value-1")
	Equal(t, "the reads", len(tap.seen("/token")), 1)
	g.wantValue("value-1")
	g.wantRefusal(http.StatusTooManyRequests, "limit")

	g.keep(w.put("token", bearer("value-2")))
	Equal(t, "the traces after a change", g.learn("api.origin.test"), "value-1 value-2")
}

func TestLearningCoversTheBindingsThatWereNotUsed(t *testing.T) {
	w, set := newWorld(t), bearer("the-secret")
	set.Bindings = append(set.Bindings, api.Binding{Host: "git.origin.test", BasicUser: "ada"})
	g := w.guest(w.put("token", set))
	g.wantValue("the-secret")
	Equal(t, "the traces", g.learn("git.origin.test"), base64.StdEncoding.EncodeToString([]byte("ada:the-secret"))+" the-secret")
}

func TestLearningGivesUpOnASlowVault(t *testing.T) {
	w := newWorld(t)
	tap := w.tap()
	w.injector.SetPatience(time.Millisecond)
	g := w.guest(w.put("token", bearer("the-secret")))
	_, release := tap.hold("/token")
	defer release()
	Equal(t, "the traces while Vault is slow", g.learn("api.origin.test"), "")
	Equal(t, "whether the read goes on", g.Reading(), true)
	release()
	Eventually(t, func() error { return holds("the traces", g.learn("api.origin.test") == "the-secret") })
}

func TestLearningFollowsNoReference(t *testing.T) {
	w := newWorld(t)
	path := w.mountKV("1") + "/token"
	w.write(path, object{"key": "referred"})
	w.grant(api.ScopeProject, path)
	tap, set := w.tap(), reference(path, "key")
	set.Bindings = append(set.Bindings, api.Binding{Host: "git.origin.test"})
	g := w.guest(w.put("token", set))
	Equal(t, "the traces before its use", g.learn("git.origin.test"), "")
	Equal(t, "the reads of its path", len(tap.seen(path)), 0)
	g.wantValue("referred")
	Equal(t, "the traces after its use", g.learn("git.origin.test"), "referred")
}

func TestInjectDropsTheTrailerOfAFilledHeader(t *testing.T) {
	w, set := newWorld(t), bearer("the-secret")
	set.Bindings[0].Header = "x-api-key"
	g, out := w.guest(w.put("token", set)), get(origin)
	out.Trailer = http.Header{"X-Api-Key": {"own"}, "X-Sum": {"abc"}}
	Check(t, g.inject(out, g.credentials...))
	Equal(t, "the filled header's trailer", out.Trailer.Get("X-Api-Key"), "")
	Equal(t, "another trailer", out.Trailer.Get("X-Sum"), "abc")
}
