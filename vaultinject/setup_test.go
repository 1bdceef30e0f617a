package vaultinject_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
	"github.com/yurt-sandbox/yurt/vaultinject/vaulttest"
)

// newInstallation has mounts of its own, for a test that changes them.
func newInstallation(t *testing.T) *world {
	t.Parallel()
	server := *Must(sharedVault())(t)
	prefix := fmt.Sprint("Team/", lastID.Add(1))
	server.Mounts = vaultinject.Mounts{Credentials: prefix + "/kv", Auth: prefix + "/jwt", Transit: prefix + "/transit", PKI: prefix + "/pki"}
	Check(t, vaultinject.Setup(t.Context(), server.Operator, server.Mounts))
	server.Control, server.Gateway = server.HolderOf(t, server.Mounts.ControlPolicy()), server.HolderOf(t, server.Mounts.GatewayPolicy())
	return worldIn(t, &server)
}

func TestOtherMountsWorkAndStandApart(t *testing.T) {
	w := newInstallation(t)
	c := w.put("token", limited("the-secret", api.RateLimit{Requests: 5}))
	g := w.guest(c)
	g.wantValue("the-secret")
	path := w.mountKV("1") + "/token"
	w.write(path, object{"key": "referred"})
	w.grant(api.ScopeOrg, path)
	w.guest(w.put("other", reference(path, "key"))).wantValue("referred")

	usual := worldIn(t, Must(sharedVault())(t))
	if usual.injector.NewSession().Login(t.Context(), Must(w.keeper.Grant(t.Context(), w.tenant))(t)) == nil {
		t.Error("one installation's grant logged in to another")
	}
	Check(t, w.keeper.Forget(t.Context(), g.tenant.Sandbox))
	wantDenied(t, "a forgotten token", errOf(g.Client().Auth().Token().LookupSelf()))
}

func TestSetupAgainChangesNothingAndRotationKeepsOldRoots(t *testing.T) {
	w := newInstallation(t)
	m, operator := w.vault.Mounts, w.vault.Operator
	c, grant := w.put("token", bearer("the-secret")), Must(w.keeper.Grant(t.Context(), w.tenant))(t)
	first := Must(operator.Logical().Read(m.PKI + "/issuer/default/json"))(t)
	root := certificate(t, first)
	Contains(t, "the root's name", root.Subject.CommonName, "Yurt egress root ")
	Equal(t, "its path length", root.MaxPathLen, 1)
	Equal(t, "its years", int(root.NotAfter.Sub(root.NotBefore).Hours()/24/365), 20)

	rotated := Must(vaultinject.RotateRoot(t.Context(), operator, m))(t)
	Check(t, vaultinject.Setup(t.Context(), operator, m))
	second := Must(operator.Logical().Read(m.PKI + "/issuer/default/json"))(t)
	Equal(t, "the default issuer", second.Data["issuer_id"], any(rotated))
	Equal(t, "whether the roots share a name", certificate(t, second).Subject.CommonName == root.Subject.CommonName, false)
	Equal(t, "the issuers", len(Must(operator.Logical().List(m.PKI + "/issuers"))(t).Data["keys"].([]any)), 2)

	session := w.injector.NewSession()
	Check(t, session.Login(t.Context(), grant))
	session.Close(t.Context())
	w.guest(c).wantValue("the-secret")
}

func TestSetupRefusesMountsThatItCannotUse(t *testing.T) {
	w := newWorld(t)
	for mount, want := range map[string]string{w.mountKV("1"): "another kind of engine", `a"b`: "must be letters", "": "must be letters"} {
		m := w.vault.Mounts
		m.Credentials = mount
		if err := vaultinject.Setup(t.Context(), w.vault.Operator, m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", mount, err, want)
		}
	}
}

// Vault's community edition ignores the header, so this checks only that it is sent.
func TestEveryCallHasTheNamespaceAndNoneTheGatewaysToken(t *testing.T) {
	w := newWorld(t)
	tap := w.tap()
	tap.client.SetNamespace("team")
	w.useGateway(tap.client)
	control := tap.client.WithNamespace("team")
	control.SetToken(w.vault.Control.Token())
	w.keeper = vaultinject.NewKeeper(control, w.vault.Mounts)

	g := w.guest(w.put("token", limited("the-secret", api.RateLimit{Requests: 5})))
	g.wantValue("the-secret")
	g.Close(t.Context())
	Check(t, w.keeper.Forget(t.Context(), g.tenant.Sandbox))
	Equal(t, "the logins", len(tap.seen("/login")), 2)
	for _, call := range tap.seen("") {
		Equal(t, "the namespace of "+call.URL.Path, call.Header.Get("X-Vault-Namespace"), "team")
		Equal(t, "whether the gateway's token went to "+call.URL.Path, call.Header.Get("X-Vault-Token") == w.vault.Gateway.Token(), false)
	}
}

func TestASealedOrDeadVaultRefusesOnceTheCacheEnds(t *testing.T) {
	t.Parallel()
	w := worldIn(t, vaulttest.Start(t))
	g := w.guest(w.put("token", bearer("the-secret")))
	counted := w.guest(w.put("counted", limited("counted-secret", api.RateLimit{Requests: 10})))
	for _, outage := range []func(){func() { w.vault.Seal(t) }, w.vault.Stop} {
		Eventually(t, func() error { return errOf(g.send()) })
		Eventually(t, func() error { return errOf(counted.send()) })
		outage()
		g.Age(fresh)
		g.wantValue("the-secret")
		g.Age(stale)
		if refusal := g.wantRefusal(http.StatusServiceUnavailable, "sealed"); refusal.RetryAfter == 0 {
			t.Error("a 503 does not say when to try again")
		}
		counted.wantRefusal(http.StatusServiceUnavailable, "sealed")
		Equal(t, "NeedsGrant", g.NeedsGrant(), false)
		Check(t, g.inject(get(origin)))

		for _, err := range []error{
			w.keeper.Put(t.Context(), w.tenant, api.ScopeProject, "token", bearer("new-secret")),
			w.keeper.Put(t.Context(), w.tenant, api.ScopeProject, "token", reference("secret/data/x", "key")),
			w.keeper.Delete(t.Context(), w.tenant.Scope(api.ScopeProject), "token"),
			w.keeper.Forget(t.Context(), g.tenant.Sandbox),
			errOf(w.keeper.Grant(t.Context(), w.tenant)),
			errOf(w.keeper.NewSnapshotKey(t.Context(), w.tenant.Project)),
			errOf(w.keeper.SnapshotKey(t.Context(), w.tenant.Project, "vault:v1:AAAA")),
		} {
			if detail := wantProblem(t, err, api.CodeUnavailable, "sealed"); strings.Contains(detail, "127.0.0.1") || strings.Contains(err.Error(), "new-secret") {
				t.Errorf("%q gives too much away", err)
			}
		}
		if _, err := w.vault.Operator.Sys().SealStatus(); err == nil {
			w.vault.Unseal(t)
		}
	}
}
