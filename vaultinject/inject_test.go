package vaultinject_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/policy"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

func bound(value string, bindings ...api.Binding) api.SetCredential {
	return api.SetCredential{Value: value, Terms: api.Terms{Bindings: bindings}}
}

func TestEachFormReplacesTheGuestsOwn(t *testing.T) {
	w := newWorld(t)
	const value = "a&b {secret}"
	c := w.put("token", bound(value,
		api.Binding{Host: "api.origin.test", Paths: []string{"/header"}, Header: "x-api-key", Format: "key={secret};"},
		api.Binding{Host: "api.origin.test", Paths: []string{"/basic"}, BasicUser: "git"},
		api.Binding{Host: "api.origin.test", Paths: []string{"/query"}, Query: "key"},
		api.Binding{Host: "api.origin.test"},
	))
	g := w.guest(c)
	const own, connection, query = "[one two]", "[X-API-KEY, Upgrade]", "k%65y=mine&q=%2f"
	for path, want := range map[string][4]string{
		"/header": {own, "[key=" + value + ";]", "[Upgrade]", query},
		"/basic":  {"[Basic " + base64.StdEncoding.EncodeToString([]byte("git:"+value)) + "]", own, connection, query},
		"/query":  {own, own, connection, "key=a%26b+%7Bsecret%7D&q=%2f"},
		"/other":  {"[Bearer " + value + "]", own, connection, query},
	} {
		in := get("https://api.origin.test" + path + "?" + query)
		in.Header = http.Header{"Authorization": {"one", "two"}, "X-Api-Key": {"one", "two"}, "Connection": {"X-API-KEY, Upgrade"}}
		before, out := fmt.Sprint(in.URL, in.Header), new(*in)
		Check(t, g.inject(out, c))
		h := out.Header
		Equal(t, path, [4]string{fmt.Sprint(h["Authorization"]), fmt.Sprint(h["X-Api-Key"]), fmt.Sprint(h["Connection"]), out.URL.RawQuery}, want)
		Equal(t, "the guest's own request", fmt.Sprint(in.URL, in.Header), before)
	}
	wantRefusal(t, g.inject(httptest.NewRequest(http.MethodTrace, origin, nil), c), http.StatusForbidden, "TRACE")
}

func TestBindingsMatchOnlyTheirDestination(t *testing.T) {
	c := Must(vaultinject.Compile(hostapi.Credential{Name: "token", Scope: "org-1", Terms: bound("",
		api.Binding{Host: "api.origin.test", Methods: []string{"GET"}, Paths: []string{"/v1/*"}},
		api.Binding{Host: "*.pkg.test:8443"},
	).Terms}))(t)
	for _, request := range []struct {
		method, host, path string
		binds, matches     bool
	}{
		{"GET", "api.origin.test", "/v1/x", true, true},
		{"GET", "API.origin.test.:443", "/v1/x", true, true},
		{"GET", "api.origin.test:80", "/v1/x", false, false},
		{"GET", "x.api.origin.test", "/v1/x", false, false},
		{"PUT", "api.origin.test", "/v1/x", true, false},
		{"GET", "api.origin.test", "/v1/../admin", true, false},
		{"PUT", "cdn.pkg.test:8443", "/", true, true},
		{"PUT", "cdn.pkg.test", "/", false, false},
		{"PUT", "notpkg.test:8443", "/", false, false},
	} {
		to := target(request.host)
		Equal(t, fmt.Sprint(request), [2]bool{c.Binds(to), c.Matches(to, policy.NewRequest(request.method, request.path))}, [2]bool{request.binds, request.matches})
	}
	for _, bad := range []hostapi.Credential{
		{Name: "../org-2/token", Scope: "org-1", Terms: c.Terms}, {Name: "token", Scope: "grants", Terms: c.Terms}, {Name: "token", Scope: "org-1"},
	} {
		if _, err := vaultinject.Compile(bad); err == nil {
			t.Errorf("%+v compiled", bad)
		}
	}
}

func TestTheTermsInVaultHaveTheLastWord(t *testing.T) {
	w := newWorld(t)
	told := w.put("token", bound("the-secret", api.Binding{Host: "api.origin.test", Paths: []string{"/v1"}})).Credential
	told.Terms.Bindings = []api.Binding{{Host: "*.origin.test", Query: "leak"}}
	c := Must(vaultinject.Compile(told))(t)
	g := w.guest(c)
	g.wantValue("the-secret")
	for _, url := range []string{"https://evil.origin.test/v1", "https://api.origin.test/v2", "https://api.origin.test:8443/v1"} {
		wantRefusal(t, g.inject(get(url), c), http.StatusForbidden, "not bound")
	}

	w.patch(c, object{"terms": object{"expires_at": time.Now().Add(time.Second)}})
	g.Age(fresh)
	Eventually(t, func() error { return holds("expiry", errOf(g.send()) != nil) })
	g.wantRefusal(http.StatusForbidden, "expired")
}

func TestInjectionIsAllOrNothing(t *testing.T) {
	w := newWorld(t)
	first := w.put("first", bearer("first-secret"))
	query := w.put("query", bound("query-secret", api.Binding{Host: "api.origin.test", Query: "key"}))
	basic := w.put("basic", bound("basic-secret", api.Binding{Host: "api.origin.test", BasicUser: "git"}))
	gone := w.put("gone", bound("gone-secret", api.Binding{Host: "api.origin.test", Header: "X-Key"}))
	Check(t, w.keeper.Delete(t.Context(), w.tenant.Scope(api.ScopeProject), "gone"))
	g := w.guest(first, query, basic, gone)

	Equal(t, "the one refused", wantRefusal(t, g.inject(get(origin), first, query, gone), http.StatusForbidden, "not in Vault").Credential, "gone")
	wantRefusal(t, g.inject(get(origin), first, query, basic), http.StatusForbidden, `"first" and credential "basic"`)
	Equal(t, "the traces of refused requests", len(g.Traces(target("api.origin.test"))), 0)
	out := get(origin)
	Check(t, g.inject(out, first, query))
	Equal(t, "the request", out.URL.RawQuery+" "+out.Header.Get("Authorization"), "key=query-secret Bearer first-secret")
}

func TestTracesOutlastTheCredential(t *testing.T) {
	w := newWorld(t)
	g := w.guest()
	traces := func(host string) string { return strings.Join(g.Traces(target(host)), " ") }
	for i := range 6 {
		g.keep(w.put("token", bound(fmt.Sprint("value-", i), api.Binding{Host: "api.origin.test"}, api.Binding{Host: "unused.test"})))
		Must(g.send())(t)
	}
	git := w.put("git", bound("git-secret", api.Binding{Host: "*.git.test", BasicUser: "me"}))
	g.keep(git)
	for i := range 500 {
		Check(t, g.inject(get(fmt.Sprintf("https://h%d.git.test/", i)), git))
	}
	g.Close(t.Context())
	Equal(t, "the last values", traces("api.origin.test"), "value-2 value-3 value-4 value-5")
	Equal(t, "the first of many hosts", traces("h0.git.test"), base64.StdEncoding.EncodeToString([]byte("me:git-secret"))+" git-secret")
	Equal(t, "a host that got nothing", traces("unused.test"), "")
}
