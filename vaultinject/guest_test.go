package vaultinject_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/policy"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// guest is a sandbox as the gateway sees it.
type guest struct {
	*vaultinject.Session
	w           *world
	tenant      vaultinject.Tenant
	credentials []*vaultinject.Credential
}

func (w *world) guest(credentials ...*vaultinject.Credential) *guest {
	w.Helper()
	return w.guestOf(w.sibling(), credentials...)
}

func (w *world) guestOf(tenant vaultinject.Tenant, credentials ...*vaultinject.Credential) *guest {
	w.Helper()
	g := &guest{Session: w.injector.NewSession(), w: w, tenant: tenant}
	w.Cleanup(func() { g.Close(context.Background()) })
	g.keep(credentials...)
	g.login()
	return g
}

func (g *guest) keep(credentials ...*vaultinject.Credential) {
	g.credentials = credentials
	g.Keep(credentials)
}

func (g *guest) login() {
	g.w.Helper()
	Check(g.w, g.Login(g.w.Context(), Must(g.w.keeper.Grant(g.w.Context(), g.tenant))(g.w)))
}

func target(authority string) policy.Target {
	host, port, _ := policy.ParseAuthority(authority)
	if port == 0 {
		port = 443
	}
	return policy.Target{Host: host, Port: port}
}

// inject also holds every refusal to leaving the request as it was.
func (g *guest) inject(out *http.Request, credentials ...*vaultinject.Credential) error {
	before := out.Clone(out.Context())
	err := g.Inject(g.w.Context(), out, target(out.Host), policy.NewRequest(out.Method, out.URL.EscapedPath()), credentials)
	if err != nil && (!reflect.DeepEqual(out.Header, before.Header) || *out.URL != *before.URL) {
		g.w.Errorf("a refused request became %v %v", out.URL, out.Header)
	}
	return err
}

func get(url string) *http.Request { return httptest.NewRequest(http.MethodGet, url, nil) }

// send returns the bearer token that the origin would get.
func (g *guest) send() (string, error) {
	out := get(origin)
	err := g.inject(out, g.credentials...)
	return strings.TrimPrefix(out.Header.Get("Authorization"), "Bearer "), err
}

func (g *guest) wantValue(want string) {
	g.w.Helper()
	Equal(g.w, "the injected value", Must(g.send())(g.w), want)
}

func (g *guest) wantRefusal(status int, reason string) vaultinject.Refusal {
	g.w.Helper()
	_, err := g.send()
	return wantRefusal(g.w, err, status, reason)
}

func wantRefusal(t testing.TB, err error, status int, reason string) vaultinject.Refusal {
	t.Helper()
	refusal, ok := errors.AsType[*vaultinject.Refusal](err)
	if !ok || refusal.Status != status || !strings.Contains(refusal.Reason, reason) || strings.Contains(refusal.Reason, "127.0.0.1") {
		t.Fatalf("got %#v, want a %d that says %q", err, status, reason)
	}
	return *refusal
}
