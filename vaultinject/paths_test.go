package vaultinject_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

func reference(path, field string) api.SetCredential {
	set := bearer("")
	set.Vault = &api.VaultReference{Path: path, Field: field}
	return set
}

func (w *world) mountKV(version string) string {
	mount := fmt.Sprint("kv", lastID.Add(1))
	Check(w, w.vault.Operator.Sys().Mount(mount, &vault.MountInput{Type: "kv", Options: map[string]string{"version": version}}))
	Eventually(w, func() error { return errOf(w.vault.Operator.Logical().Read(mount + "/data/ready")) })
	return mount
}

func (w *world) grant(kind api.Scope, path string) {
	w.Helper()
	Check(w, vaultinject.GrantPath(w.Context(), w.vault.Operator, w.vault.Mounts, w.tenant.Scope(kind), path))
}

func (w *world) revoke(path string) {
	w.Helper()
	Check(w, vaultinject.RevokePath(w.Context(), w.vault.Operator, w.vault.Mounts, w.tenant.Scope(api.ScopeProject), path))
}

func TestReferencesToKV(t *testing.T) {
	w := newWorld(t)
	v1, v2 := w.mountKV("1"), w.mountKV("2")
	w.grant(api.ScopeOrg, v1+"/*")
	w.grant(api.ScopeProject, v2+"/data/github")
	w.write(v1+"/github", object{"token": "from-v1\n", "data": "in-data", "pin": 123456, "list": []int{1}})
	w.write(v2+"/data/github", object{"data": object{"token": "from-v2"}})
	g := w.guest()
	for field, want := range map[string]string{"token": "from-v1", "data": "in-data", "pin": "123456"} {
		g.keep(w.put("token", reference(v1+"/github", field)))
		g.wantValue(want)
	}
	for _, field := range []string{"absent", "list"} {
		g.keep(w.put("token", reference(v1+"/github", field)))
		g.wantRefusal(http.StatusForbidden, "no text in the field")
	}
	g.keep(w.put("token", reference(v1+"/absent", "token")))
	g.wantRefusal(http.StatusForbidden, "holds nothing")

	g.keep(w.put("token", reference(v2+"/data/github", "token")))
	g.wantValue("from-v2")
	w.write(v2+"/data/github", object{"data": object{"token": "rotated"}})
	g.Age(fresh)
	g.wantValue("rotated")
	wantDenied(t, "writing to a granted path", errOf(g.Client().Logical().Write(v1+"/github", object{"token": "mine"})))
	wantDenied(t, "reading beside it", errOf(g.Client().Logical().Read(v2+"/data/github2")))
	wantDenied(t, "another tenant", errOf(worldIn(t, w.vault).guest().Client().Logical().Read(v2+"/data/github")))
	Must(w.vault.Operator.Logical().Delete(v2 + "/data/github"))(t)
	g.Age(fresh)
	g.wantRefusal(http.StatusForbidden, "no text in the field")
}

func TestPutNeedsAGrantToThatScopeOrAWiderOne(t *testing.T) {
	w := newWorld(t)
	w.grant(api.ScopeProject, "secret/data/team/*")
	w.grant(api.ScopeUser, "secret/data/ada")
	for _, c := range []struct {
		kind    api.Scope
		path    string
		granted bool
	}{
		{api.ScopeOrg, "secret/data/team/a", false},
		{api.ScopeProject, "secret/data/team/a", true},
		{api.ScopeSandbox, "secret/data/team/a/b", true},
		{api.ScopeProject, "secret/data/teams", false},
		{api.ScopeProject, "secret/data/ada", false},
		{api.ScopeUser, "secret/data/ada", true},
		{api.ScopeUser, "secret/data/adam", false},
	} {
		if err := w.keeper.Put(t.Context(), w.tenant, c.kind, "token", reference(c.path, "key")); c.granted {
			Check(t, err)
		} else {
			wantProblem(t, err, api.CodeForbidden, "yurt vault grant")
		}
	}
	wantProblem(t, w.keeper.Put(t.Context(), vaultinject.Tenant{Org: 1}, api.ScopeUser, "token", bearer("value")), api.CodeInvalidRequest, "is not")
}

func TestAGrantReachesAndLeavesARunningSandbox(t *testing.T) {
	w := newWorld(t)
	path := w.mountKV("1") + "/github"
	w.write(path, object{"token": "referred"})
	w.injector.SetRegrant(time.Hour)
	g := w.guest()
	first := g.Client()
	w.grant(api.ScopeProject, path)
	g.keep(w.put("token", reference(path, "token")))
	Equal(t, "NeedsGrant for a new reference", g.NeedsGrant(), true)
	g.login()
	g.wantValue("referred")
	wantDenied(t, "the token that was replaced", errOf(first.Auth().Token().LookupSelf()))

	w.revoke(path)
	g.Age(fresh)
	g.wantRefusal(http.StatusForbidden, "not granted")
	Equal(t, "NeedsGrant soon after a login", g.NeedsGrant(), false)
	w.grant(api.ScopeProject, path)
	g.Age(fresh)
	g.wantValue("referred")
}

func TestADeniedPathAsksForANewGrant(t *testing.T) {
	w := newWorld(t)
	path := w.mountKV("1") + "/github"
	w.write(path, object{"token": "referred"})
	w.grant(api.ScopeProject, path)
	g := w.guest(w.put("token", reference(path, "token")))
	token := g.Client().Token()
	w.revoke(path)
	g.wantRefusal(http.StatusForbidden, "not granted")
	Equal(t, "NeedsGrant", g.NeedsGrant(), true)
	g.login()
	Equal(t, "whether a login that gained nothing kept the token", g.Client().Token() == token, true)

	w.grant(api.ScopeOrg, path)
	Must(g.Client().Auth().Token().RenewSelf(0))(t)
	g.wantRefusal(http.StatusForbidden, "not granted")
	g.login()
	g.wantValue("referred")
}

func TestWhatCanBeGranted(t *testing.T) {
	w := newWorld(t)
	scope := w.tenant.Scope(api.ScopeProject)
	for _, path := range []string{
		"", "*", "s*", "sys/*", "sys/policies/acl/x", "/SYS/raw", "auth/token/lookup-self", "identity/oidc/token/x", "yurt-*",
		"yurt-credentials/data/org-1/token", "yurt-grants/*", "yurt-egress/cert/ca", "yurt-services/data/control", "yurt-mtls/*",
		"+/data/x", "secret/*/x", "secret/../sys/x", "secret//x", "secret/./x",
		"secret/x/", "secret/x?version=1", "secret/{{identity.entity.id}}", "secret/x\" {}\npath \"sys/*",
	} {
		wantProblem(t, vaultinject.GrantPath(t.Context(), w.vault.Operator, w.vault.Mounts, scope, path), api.CodeInvalidRequest, "cannot grant")
	}
	allowed := []string{"authors/x", "consul/creds/*", "secret/data/a@b.test", "secret/data/app-*", "system/*", "yurt-credentials2/x"}
	var operators sync.WaitGroup
	for _, path := range append(allowed, " /authors/x ") {
		operators.Go(func() {
			if err := vaultinject.GrantPath(t.Context(), w.vault.Operator, w.vault.Mounts, scope, path); err != nil {
				t.Error(err)
			}
		})
	}
	operators.Wait()
	granted := func() string {
		return fmt.Sprint(Must(vaultinject.GrantedPaths(t.Context(), w.vault.Control, w.vault.Mounts, scope))(t))
	}
	rules := func() string { return Must(w.vault.Operator.Sys().GetPolicy("yurt-sandboxes-" + string(scope)))(t) }
	Equal(t, "the paths", granted(), fmt.Sprint(allowed))
	Equal(t, "the policy's paths", strings.Count(rules(), "path \""), len(allowed))
	for _, path := range append(allowed, "never/granted") {
		w.revoke(path)
	}
	Equal(t, "what is left", granted()+rules(), "[]")
}
