package vaultinject_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"strings"
	"testing"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

var kinds = []api.Scope{api.ScopeOrg, api.ScopeProject, api.ScopeUser, api.ScopeSandbox}

func TestVaultKeepsTenantsApart(t *testing.T) {
	w := newWorld(t)
	for _, c := range []struct {
		who    string
		change func(*vaultinject.Tenant)
		// reads is how many of the owner's scopes it shares, from the widest.
		reads int
	}{
		{"the owner", func(o *vaultinject.Tenant) { *o = w.tenant }, 4},
		{"another sandbox", func(*vaultinject.Tenant) {}, 3},
		{"another user", func(o *vaultinject.Tenant) { o.UserID = "Ada@example.test" }, 2},
		{"no user", func(o *vaultinject.Tenant) { o.UserID = "" }, 2},
		{"a project whose id starts alike", func(o *vaultinject.Tenant) { o.Project *= 100000 }, 1},
		{"another organisation", func(o *vaultinject.Tenant) { o.Org, o.Project = o.Org*100000, o.Project*100000 }, 0},
	} {
		reader := w.sibling()
		c.change(&reader)
		g := w.guestOf(reader)
		client := g.Client().Logical()
		for i, kind := range kinds {
			credential := w.putFor(w.tenant, kind, "token", bearer("for-"+string(kind)))
			secret, counter := "yurt-credentials/data/"+credential.Scope+"/token", "yurt-credentials/data/limits/"+credential.Scope+"/token"
			what := c.who + " at " + credential.Scope
			wantDenied(t, what+" writing", errOf(client.Write(secret, object{"data": object{"value": "mine"}})))
			if g.keep(credential); i < c.reads {
				g.wantValue("for-" + string(kind))
				Must(client.Write(counter, object{"data": object{}}))(t)
				continue
			}
			g.wantRefusal(http.StatusForbidden, "outside this sandbox's scopes")
			wantDenied(t, what, errOf(client.Read(secret)))
			wantDenied(t, what+" counting", errOf(client.Write(counter, object{"data": object{}})))
		}
		wantDenied(t, c.who+" listing", errOf(client.List("yurt-credentials/metadata")))
		wantDenied(t, c.who+" making a token", errOf(client.Write("auth/token/create", nil)))
	}
}

func TestAMissingUserLeavesNoPathInThePolicy(t *testing.T) {
	w := newWorld(t)
	w.tenant.UserID = ""
	token := w.guest().Client().Token()
	for path, want := range map[string]string{
		"data/" + string(w.tenant.Scope(api.ScopeOrg)) + "/token": "read",
		"data//token": "deny", "data/token": "deny", "data/limits//token": "deny",
	} {
		Equal(t, path, strings.Join(Must(w.vault.Operator.Sys().Capabilities(token, "yurt-credentials/"+path))(t), ","), want)
	}
}

func TestServicesReadNoSecretAndWriteNoPolicy(t *testing.T) {
	w := newWorld(t)
	c := w.put("token", bearer("the-secret"))
	key := c.Scope + "/token"
	for who, client := range map[string]*vault.Client{"control": w.vault.Control, "gateway": w.vault.Gateway} {
		for _, path := range []string{"yurt-credentials/data/" + key, "yurt-credentials/subkeys/" + key, "yurt-grants/export/signing-key/grants"} {
			wantDenied(t, who+" reading "+path, errOf(client.Logical().Read(path)))
		}
		for _, path := range []string{
			"sys/policies/acl/mine", "auth/token/create", "auth/yurt-sandboxes/role/sandbox", "identity/group", "identity/entity",
			"yurt-credentials/data/grants/" + c.Scope, "yurt-credentials/config", "yurt-credentials/metadata/" + key, "yurt-egress/root/generate/internal",
		} {
			wantDenied(t, who+" writing "+path, errOf(client.Logical().Write(path, object{"data": object{}})))
		}
		// A patch could move the bindings and keep the value.
		wantDenied(t, who+" patching", errOf(client.Logical().JSONMergePatch(t.Context(), "yurt-credentials/data/"+key, object{"data": object{"terms": nil}})))
		Must(client.Auth().Token().RenewSelf(0))(t)
		Must(client.Auth().Token().LookupSelf())(t)
	}
	wantDenied(t, "the gateway signing a grant", errOf(vaultinject.NewKeeper(w.vault.Gateway, w.vault.Mounts).Grant(t.Context(), w.tenant)))
	w.guest(c).wantValue("the-secret")
}

func TestTheGatewayGetsOnlyADaysIntermediate(t *testing.T) {
	w := newWorld(t)
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	csr := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: Must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key))(t)}))
	sign := func(client *vault.Client, request object) (*vault.Secret, error) {
		request["csr"], request["common_name"] = csr, "Yurt gateway"
		return client.Logical().Write("yurt-egress/issuer/default/sign-intermediate", request)
	}
	intermediate := certificate(t, Must(sign(w.vault.Gateway, object{"ttl": "24h"}))(t))
	Equal(t, "its life in hours", intermediate.NotAfter.Sub(intermediate.NotBefore).Round(time.Hour).Hours(), 24)
	Equal(t, "whether it can make no further authority", intermediate.MaxPathLenZero, true)
	wantDenied(t, "no ttl", errOf(sign(w.vault.Gateway, object{})))
	wantDenied(t, "a longer ttl", errOf(sign(w.vault.Gateway, object{"ttl": "25h"})))
	wantDenied(t, "not_after", errOf(sign(w.vault.Gateway, object{"ttl": "24h", "not_after": "2040-01-01T00:00:00Z"})))
	wantDenied(t, "the control plane", errOf(sign(w.vault.Control, object{"ttl": "24h"})))
}

func certificate(t *testing.T, reply *vault.Secret) *x509.Certificate {
	block, _ := pem.Decode([]byte(reply.Data["certificate"].(string)))
	return Must(x509.ParseCertificate(block.Bytes))(t)
}

func TestOnlyACurrentSignedGrantLogsIn(t *testing.T) {
	w := newWorld(t)
	grant := func(role string, age time.Duration) string {
		return Must(w.keeper.GrantAt(t.Context(), w.tenant, role, time.Now().Add(-age)))(t).Reveal()
	}
	encoding, parts := base64.RawURLEncoding, strings.Split(grant("sandbox", 0), ".")
	widened := strings.ReplaceAll(string(Must(encoding.DecodeString(parts[1]))(t)), `"org-`, `"org-9`)
	session := w.injector.NewSession()
	for what, bad := range map[string]string{
		"expired":            grant("sandbox", 90*time.Second),
		"for the other role": grant("forget", 0),
		"altered":            parts[0] + "." + encoding.EncodeToString([]byte(widened)) + "." + parts[2],
		"unsigned":           encoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		"empty":              "",
	} {
		err := session.Login(t.Context(), vaultinject.NewSecret(bad))
		if err == nil || !session.NeedsGrant() || strings.Contains(err.Error(), parts[2]) {
			t.Errorf("a grant that is %s gave %v", what, err)
		}
	}
	if _, err := w.vault.Gateway.Logical().Write("auth/yurt-sandboxes/login", object{"role": "forget", "jwt": grant("sandbox", 0)}); err == nil {
		t.Error("a sandbox's grant logged in to the role that deletes entities")
	}
	Check(t, session.Login(t.Context(), vaultinject.NewSecret(grant("sandbox", 0))))
	Equal(t, "NeedsGrant", session.NeedsGrant(), false)
	session.Close(t.Context())
}
