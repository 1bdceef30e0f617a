package vaultinject_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

func (w *world) forkOf(ancestors ...vaultinject.Tenant) vaultinject.Tenant {
	fork := w.sibling()
	for _, ancestor := range ancestors {
		fork.Ancestors = append(fork.Ancestors, ancestor.Sandbox)
	}
	return fork
}

// ownReference is in the tenant's sandbox scope, and points at a path granted to that alone.
func (w *world) ownReference() (c *vaultinject.Credential, path string) {
	path = w.mountKV("1") + "/token"
	w.write(path, object{"key": "referred"})
	w.grant(api.ScopeSandbox, path)
	return w.putFor(w.tenant, api.ScopeSandbox, "referring", reference(path, "key")), path
}

func TestAForkReachesItsAncestorsScopesAndNoMore(t *testing.T) {
	w := newWorld(t)
	var line []vaultinject.Tenant
	for range vaultinject.MaxAncestors + 1 {
		ancestor := w.sibling()
		ancestor.UserID = "grace@example.test"
		line = append(line, ancestor)
	}
	for shared := range len(line) {
		g := w.guestOf(w.forkOf(line[:shared]...))
		client := g.Client().Logical()
		for i, owner := range slices.Concat([]vaultinject.Tenant{g.tenant}, line) {
			c := w.putFor(owner, api.ScopeSandbox, "token", bearer("for-"+owner.Sandbox))
			wantDenied(t, "writing to "+c.Scope, errOf(client.Write("yurt-credentials/data/"+c.Scope+"/token", object{"data": object{}})))
			_, counting := client.Write("yurt-credentials/data/limits/"+c.Scope+"/token", object{"data": object{}})
			if g.keep(c); i <= shared {
				g.wantValue("for-" + owner.Sandbox)
				Check(t, counting)
			} else {
				g.wantRefusal(http.StatusForbidden, "outside this sandbox's scopes")
				wantDenied(t, "counting in "+c.Scope, counting)
			}
		}
		g.keep(w.putFor(line[0], api.ScopeUser, "token", bearer("for-grace")))
		g.wantRefusal(http.StatusForbidden, "outside this sandbox's scopes")
		for _, path := range []string{"data//token", "data/token", "data/limits//token", "data/limits/token", "data/sandbox-/token"} {
			capabilities := Must(w.vault.Operator.Sys().Capabilities(g.Client().Token(), "yurt-credentials/"+path))(t)
			Equal(t, fmt.Sprint(path, " with ", shared, " ancestors"), strings.Join(capabilities, ","), "deny")
		}
	}
	wantProblem(t, errOf(w.keeper.Grant(t.Context(), w.forkOf(line...))), api.CodeInvalidRequest, "at most 4 ancestors")
	for _, id := range []string{"", "*", "+", "../org-1", "s1/x", "S1"} {
		wantProblem(t, errOf(w.keeper.Grant(t.Context(), w.forkOf(vaultinject.Tenant{Sandbox: id}))), api.CodeInvalidRequest, "not a sandbox's id")
	}
}

func TestAForkSharesItsAncestorsCounter(t *testing.T) {
	w := newWorld(t)
	c := w.putFor(w.tenant, api.ScopeSandbox, "token", limited("the-secret", api.RateLimit{Requests: 5}))
	w.guestOf(w.tenant, c).wantValue("the-secret")
	w.useGateway(w.vault.Gateway)
	Equal(t, "what is left for a fork on another host", w.guestOf(w.forkOf(w.tenant), c).drain(), 4)
}

func TestSharingOutlastsTheAncestor(t *testing.T) {
	w := newWorld(t)
	plain := w.putFor(w.tenant, api.ScopeSandbox, "token", limited("the-secret", api.RateLimit{Requests: 5}))
	referring, path := w.ownReference()
	parent, early := w.guestOf(w.tenant), w.guestOf(w.forkOf(w.tenant))
	parent.Close(t.Context())
	Check(t, w.keeper.Forget(t.Context(), w.tenant.Sandbox))
	for _, g := range []*guest{early, w.guestOf(w.forkOf(w.tenant))} {
		g.keep(plain)
		g.wantValue("the-secret")
		g.keep(referring)
		g.wantValue("referred")
	}
	wantDenied(t, "a sibling reading the path", errOf(w.guest().Client().Logical().Read(path)))
	wantProblem(t, w.keeper.Put(t.Context(), early.tenant, api.ScopeSandbox, "mine", reference(path, "key")), api.CodeForbidden, "yurt vault grant")
}

func TestALaterGrantWithoutAnAncestorLosesIt(t *testing.T) {
	w := newWorld(t)
	referring, path := w.ownReference()
	other := w.sibling()
	c := w.putFor(other, api.ScopeSandbox, "token", bearer("the-secret"))
	g := w.guestOf(w.forkOf(w.tenant, other), referring)
	g.wantValue("referred")
	first := g.Client()
	g.tenant.Ancestors = []string{other.Sandbox, g.tenant.Sandbox, w.tenant.Sandbox, other.Sandbox}
	g.login()
	Equal(t, "whether the same ancestors kept the token", g.Client().Token(), first.Token())

	g.tenant.Ancestors = []string{other.Sandbox}
	g.login()
	wantDenied(t, "renewing the old token", errOf(first.Auth().Token().RenewSelf(0)))
	Must(g.Client().Auth().Token().RenewSelf(0))(t)
	g.wantRefusal(http.StatusForbidden, "outside this sandbox's scopes")
	wantDenied(t, "the ancestor's path", errOf(g.Client().Logical().Read(path)))
	g.keep(c)
	g.wantValue("the-secret")

	// The scopes are the entity's, so a login on another host narrows this token too.
	g.tenant.Ancestors = nil
	w.guestOf(g.tenant, c).wantRefusal(http.StatusForbidden, "outside this sandbox's scopes")
	Must(g.Client().Auth().Token().RenewSelf(0))(t)
	g.Age(fresh)
	g.wantRefusal(http.StatusForbidden, "outside this sandbox's scopes")
}

func TestAChangeOfAncestorsAsksForAGrant(t *testing.T) {
	w := newWorld(t)
	g := w.guest()
	own := w.putFor(g.tenant, api.ScopeSandbox, "own", bearer("its-own"))
	shared := w.putFor(w.tenant, api.ScopeSandbox, "token", bearer("the-secret"))
	g.keep(own)
	Equal(t, "NeedsGrant for its own scope", g.NeedsGrant(), false)

	g.keep(shared)
	Equal(t, "NeedsGrant for a new ancestor", g.NeedsGrant(), true)
	g.login()
	g.keep(shared)
	Equal(t, "NeedsGrant after a grant that lacked it", g.NeedsGrant(), false)
	g.wantRefusal(http.StatusForbidden, "outside this sandbox's scopes")
	Equal(t, "NeedsGrant after the refusal", g.NeedsGrant(), true)
	g.tenant.Ancestors = []string{w.tenant.Sandbox}
	g.login()
	g.wantValue("the-secret")
	Equal(t, "NeedsGrant once it is shared", g.NeedsGrant(), false)

	g.keep(own)
	Equal(t, "NeedsGrant once it is not", g.NeedsGrant(), true)
}
