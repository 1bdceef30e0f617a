package egress

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// withHeaders gives the origin's requests the secret, by a header rule that names it.
func (g *guest) withHeaders() *guest {
	w := g.w
	keeper, tenant := vaultinject.NewKeeper(w.vault.Control, w.vault.Mounts), vaultinject.Tenant{Org: 1, Project: 1, Sandbox: g.id}
	scope := tenant.Scope(api.ScopeProject)
	headers := Must(vaultinject.ParseHeaders(map[string]map[string]string{w.host(originName): {"Authorization": "Bearer ${e2b.secrets.key}"}}))(w)
	Check(w, keeper.PutHeaders(w.Context(), scope, g.id, headers))
	Check(w, keeper.PutSecret(w.Context(), scope, "key", vaultinject.NewSecret(secret)))
	g.headers = &hostapi.Headers{HeaderRules: api.HeaderRules{ID: g.id, Hosts: headers.Describe()}, Scope: string(scope), Secrets: map[string]int64{"key": 1}}
	g.Enforce(g.compile(api.Hosts(w.host(originName))...))
	Check(w, g.Vault.Login(w.Context(), Must(keeper.Grant(w.Context(), tenant))(w)))
	return g
}

func TestAHeaderRuleHoldsOnlyOverTLSAndAllowsNothing(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		w := newWorld(t, options{})
		var got journal
		w.serve(v, func(out http.ResponseWriter, in *http.Request) {
			got.add(in.Header.Get("Authorization"))
			_, _ = io.WriteString(out, secret)
		})
		g, want := w.newGuest().withHeaders(), "Bearer "+secret
		if v == plainHTTP {
			want = ""
		}
		Equal(t, "the reply", g.client(v).get("/").body, strings.Repeat("*", len(secret)))
		Equal(t, "what the origin got", got.text(), want)
		audited := fmt.Sprint(w.events(g))
		lacks(t, "the audit log", audited, secret)
		Equal(t, "whether the log names the secret", strings.Contains(audited, "secrets/key"), v != plainHTTP)

		g.Enforce(g.compile())
		w.wantStatus("a host that only the rule names", g.client(v).get("/"), http.StatusForbidden)
		Equal(t, "the requests that the origin got", len(got.take()), 0)
	}, plainHTTP, overHTTP1, overHTTP2)
}

func TestTakingAwayARuleOrItsSecretEndsItsRequests(t *testing.T) {
	for name, takeAway := range map[string]func(*guest){
		"rule":   func(g *guest) { g.headers = nil },
		"secret": func(g *guest) { clear(g.headers.Secrets) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			arrived, ended := make(chan struct{}, 1), make(chan struct{}, 1)
			w.serve(overHTTP2, func(_ http.ResponseWriter, in *http.Request) {
				signal(arrived)
				<-in.Context().Done()
				signal(ended)
			})
			g := w.newGuest().withHeaders()
			go g.client(overHTTP2).get("/")
			await(t, "the request", arrived)
			takeAway(g)
			g.Enforce(g.compile(api.Hosts(w.host(originName))...))
			await(t, "its end at the origin", ended)
		})
	}
}

func TestANameThatOnlyAProxyResolvesIsInNoRange(t *testing.T) {
	p := newProxied(t, overHTTP1, nil)
	anywhere := api.Rule{Host: "0.0.0.0/0", ByName: true}
	p.guest.Enforce(p.guest.compile(anywhere, api.Rule{Host: p.host(farName)}))
	p.wantStatus("a name that is listed", p.guest.client(overHTTP1).getFrom(farName, "/"), http.StatusOK)
	p.atProxy.take()

	p.guest.Enforce(p.guest.compile(anywhere))
	Equal(t, "whether one that is not was answered", p.guest.client(overHTTP1).getFrom(farName, "/").status == http.StatusOK, false)
	Equal(t, "what the proxy got", p.atProxy.text(), "")
}
