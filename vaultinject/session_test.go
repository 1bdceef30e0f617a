package vaultinject_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

func TestASessionLogsInOnceAndRevokesItsToken(t *testing.T) {
	w := newWorld(t)
	tap := w.tap()
	g := &guest{Session: w.injector.NewSession(), w: w, tenant: w.tenant}
	g.keep(w.put("token", bearer("the-secret")))
	g.wantRefusal(http.StatusServiceUnavailable, "no Vault token")
	Equal(t, "NeedsGrant", g.NeedsGrant(), true)
	Equal(t, "the calls before Login", len(tap.seen("")), 0)

	g.login()
	g.login()
	g.wantValue("the-secret")
	Equal(t, "the logins", len(tap.seen("/login")), 1)
	client := g.Client()
	self := Must(client.Auth().Token().LookupSelf())(t)
	Equal(t, "its policies", fmt.Sprint(self.Data["policies"]), "[yurt-sandboxes-sandbox]")

	g.Close(t.Context())
	g.Close(t.Context())
	wantDenied(t, "a closed session's token", errOf(client.Auth().Token().LookupSelf()))
	g.wantRefusal(http.StatusServiceUnavailable, "no Vault token")
	if g.Login(t.Context(), Must(w.keeper.Grant(t.Context(), w.tenant))(t)) == nil {
		t.Error("a closed session logged in")
	}
}

func TestALoginThatRacesCloseLeavesNoToken(t *testing.T) {
	w := newWorld(t)
	tap := w.tap()
	session, grant := w.injector.NewSession(), Must(w.keeper.Grant(t.Context(), w.tenant))(t)
	entered, release := tap.hold("/login")
	impatient, giveUp := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- session.Login(impatient, grant) }()
	<-entered
	giveUp()
	session.Close(impatient)
	release()
	if <-result == nil {
		t.Error("Login succeeded after Close")
	}
	revocations := tap.seen("revoke-self")
	if len(revocations) != 1 {
		t.Fatalf("%d tokens were revoked, want 1", len(revocations))
	}
	wantDenied(t, "the late token", errOf(w.vault.Operator.Auth().Token().Lookup(revocations[0].Header.Get("X-Vault-Token"))))
}

func TestATokenIsRenewedUntilItDies(t *testing.T) {
	w := newInstallation(t)
	w.write("auth/"+w.vault.Mounts.Auth+"/role/sandbox", object{"role_type": "jwt", "token_period": "4s"})
	path := w.mountKV("1") + "/token"
	w.write(path, object{"key": "referred"})
	w.grant(api.ScopeProject, path)
	tap := w.tap()
	g := w.guest(w.put("token", reference(path, "key")))
	// Four renewals take longer than the token would have lived without them.
	Eventually(t, func() error { return holds("four renewals", len(tap.seen("renew-self")) >= 4) })
	g.wantValue("referred")

	Check(t, w.vault.Operator.Auth().Token().RevokeTree(g.Client().Token()))
	Eventually(t, func() error { return holds("NeedsGrant", g.NeedsGrant()) })
	g.wantRefusal(http.StatusServiceUnavailable, "no Vault token")
	g.login()
	g.wantValue("referred")
}

func holds(what string, ok bool) error {
	if ok {
		return nil
	}
	return errors.New("still waiting for " + what)
}

func TestForgetLeavesNoIdentity(t *testing.T) {
	w := newWorld(t)
	w.grant(api.ScopeProject, "secret/data/anything")
	c := w.put("token", bearer("the-secret"))
	g, neighbour := w.guest(c), w.guest(c)
	g.wantValue("the-secret")
	entityOf := func(g *guest) string {
		return Must(g.Client().Auth().Token().LookupSelf())(t).Data["entity_id"].(string)
	}
	entity, other := entityOf(g), entityOf(neighbour)

	grant := Must(w.keeper.GrantAt(t.Context(), g.tenant, "forget", time.Now()))(t)
	forgetter := w.vault.Gateway.WithNamespace("")
	forgetter.SetToken(Must(forgetter.Logical().Write("auth/yurt-sandboxes/login", object{"role": "forget", "jwt": grant.Reveal()}))(t).Auth.ClientToken)
	wantDenied(t, "deleting another entity", errOf(forgetter.Logical().Delete("identity/entity/id/"+other)))
	wantDenied(t, "changing its own", errOf(forgetter.Logical().Write("identity/entity/id/"+entity, object{"policies": "root"})))
	wantDenied(t, "reading a secret", errOf(forgetter.Logical().Read("yurt-credentials/data/"+c.Scope+"/token")))

	accessor := Must(w.vault.Operator.Sys().ListAuth())(t)["yurt-sandboxes/"].Accessor
	for _, sandbox := range []string{g.tenant.Sandbox, g.tenant.Sandbox, w.sibling().Sandbox} {
		Check(t, w.keeper.Forget(t.Context(), sandbox))
		found := Must(w.vault.Operator.Logical().Write("identity/lookup/entity", object{"alias_name": sandbox, "alias_mount_accessor": accessor}))(t)
		Equal(t, "whether "+sandbox+" has an entity", found != nil, false)
	}
	group := Must(w.vault.Operator.Logical().Read("identity/group/name/yurt-sandboxes-" + c.Scope))(t)
	Equal(t, "the group's members", fmt.Sprint(group.Data["member_entity_ids"]), "["+other+"]")
	g.Age(fresh)
	g.wantRefusal(http.StatusServiceUnavailable, "no Vault token")
	Equal(t, "NeedsGrant", g.NeedsGrant(), true)
	neighbour.wantValue("the-secret")
}

func TestASessionWithstandsChangeWhileInUse(t *testing.T) {
	w := newWorld(t)
	limit := api.RateLimit{Requests: 1000, PerSandbox: 1000}
	first := w.put("token", limited("value-0", limit))
	g, sent := w.guest(first), []string{"value-0"}
	var requests sync.WaitGroup
	for i := range 20 {
		for range 5 {
			requests.Go(func() {
				out := get(origin)
				if err := g.inject(out, first); err == nil && out.Header.Get("Authorization") == "" {
					t.Error("a request was admitted without its credential")
				} else if _, ok := errors.AsType[*vaultinject.Refusal](err); err != nil && !ok {
					t.Errorf("%v is not a Refusal", err)
				}
				g.Traces(target(out.Host))
			})
		}
		sent = append(sent, fmt.Sprint("value-", i+1))
		g.keep(w.put("token", limited(sent[i+1], limit)))
	}
	requests.Wait()
	g.wantValue("value-20")
	Equal(t, "whether the last value is traced", slices.Contains(g.Traces(target("api.origin.test")), "value-20"), true)
}
