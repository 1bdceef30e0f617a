package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

func vaultKeys(t testing.TB, path string) []any {
	t.Helper()
	listed := Must(Must(local.VaultOperator())(t).Logical().List(path))(t)
	if listed == nil {
		return nil
	}
	return listed.Data["keys"].([]any)
}

func awaitStatus(t testing.TB, g *guest, url string, status int) (reply answer) {
	t.Helper()
	web := g.web(t, false)
	Eventually(t, func() error {
		if reply = fetch(t, web, http.MethodGet, url); reply.status != status {
			return fmt.Errorf("got %+v, and never %d", reply, status)
		}
		return nil
	})
	return reply
}

func TestACredentialCanLiveAtAGrantedPathAndRotateThere(t *testing.T) {
	operator := Must(local.VaultOperator())(t)
	Check(t, operator.Sys().Mount("team", &vault.MountInput{Type: "kv"}))
	Must(operator.Logical().Write("team/token", map[string]any{"key": "first-value"}))(t)
	set := []string{"credential", "set", "referred", "--host", "referred.test", "--vault-path", "team/token", "--vault-field", "key"}
	Contains(t, "the refusal", outcomeOf(t, yurt(set...)).stderr, "yurt vault grant")
	Contains(t, "the grants", outputOf(t, yurt("vault", "grant", "team/token")), "team/token")
	outputOf(t, yurt(set...))
	_, err := newTenant(t, "default", "ungranted", false).SetCredential(t.Context(), api.Owner{}, "referred", api.SetCredential{Terms: Must(client.Credential(t.Context(), api.Owner{}, "referred"))(t).Terms})
	wantProblem(t, err, api.CodeForbidden, "team/token")
	Contains(t, "the refusal", outcomeOf(t, yurt("vault", "revoke", "team/tokn")).stderr, "is not granted")
	outputOf(t, yurt("vault", "grant", "team/shared", "--scope", "org"))
	shared := api.SetCredential{Terms: boundTo("referred.test")}
	shared.Vault = &api.VaultReference{Path: "team/shared", Field: "key"}
	_, err = newTenant(t, "default", "default", false).SetCredential(t.Context(), api.Owner{}, "shared", shared)
	wantProblem(t, err, api.CodeForbidden, "admin key")
	Must(client.SetCredential(t.Context(), api.Owner{}, "shared", shared))(t)

	g := newGuest(t, using("referred", "referred.test"))
	Equal(t, "the token", g.bearerAt(t, "referred.test"), "first-value")
	Must(operator.Logical().Write("team/token", map[string]any{"key": "second-value"}))(t)
	Eventually(t, func() error {
		if token := g.bearerAt(t, "referred.test"); token != "second-value" {
			return errors.New("the token is still " + token)
		}
		return nil
	})
}

func TestASealedVaultRefusesOnlyWhatNeedsASecret(t *testing.T) {
	secret := store(t, client, api.Owner{}, "sealed", boundTo("sealed.test"))
	store(t, client, api.Owner{}, "doomed", boundTo("doomed.test"))
	network := using("sealed doomed", "sealed.test", "doomed.test", "open.test")
	g := newGuest(t, network)
	Equal(t, "the token", g.bearerAt(t, "sealed.test"), secret)
	sdk := holding("", access.E2BKey)
	Equal(t, "a new secret", sdk.asSDK(t, http.MethodPost, "/secrets", `{"name": "doomed", "value": "doomed"}`).StatusCode, http.StatusCreated)
	const rules = `"rules": {"ruled.test": [{"transform": {"headers": {"X-Key": "${e2b.secrets.doomed}"}}}]}`
	ruled := guestIn(t, client, sdk.createAsSDK(t, `{"network": {`+rules+`}}`).SandboxID)

	// The supervisor would unseal it.
	release := hold(t, "")
	Check(t, Must(local.VaultOperator())(t).Sys().Seal())
	awaitStatus(t, g, "https://sealed.test/", http.StatusServiceUnavailable).want(t, http.StatusServiceUnavailable, "Vault")
	for _, arrival := range world.Got("sealed.test") {
		Equal(t, "the token of each request that arrived", arrival.Request.Header.Get("Authorization"), "Bearer "+secret)
	}
	g.get(t, "https://open.test/").want(t, http.StatusOK, "hello")
	newGuest(t, allowing("open.test")).get(t, "https://open.test/").want(t, http.StatusOK, "hello")
	Check(t, client.DeleteCredential(t.Context(), api.Owner{}, "doomed"))
	Equal(t, "the revoked token", g.bearerAt(t, "doomed.test"), "")

	ruled.get(t, "https://ruled.test/").want(t, http.StatusServiceUnavailable, "Vault")
	neverArrived(t, "ruled.test")
	update := func(options string) int {
		return sdk.asSDK(t, http.MethodPut, "/sandboxes/"+ruled.id+"/network", "{"+options+"}").StatusCode
	}
	Equal(t, "an update with new rules", update(strings.Replace(rules, "X-Key", "X-New", 1)), http.StatusServiceUnavailable)
	Equal(t, "a secret's deletion", sdk.asSDK(t, http.MethodDelete, "/secrets/doomed", "").StatusCode, http.StatusNoContent)
	ruled.get(t, "http://open.test/").want(t, http.StatusOK, "hello")
	Equal(t, "an update with the same rules", update(rules+`, "allow_internet_access": false`), http.StatusNoContent)
	ruled.get(t, "http://open.test/").want(t, http.StatusForbidden, "does not allow")

	impatient := *client
	impatient.Patience = -1
	_, err := impatient.CreateSandbox(t.Context(), api.CreateSandbox{Network: new(using("sealed", "sealed.test"))})
	wantProblem(t, err, api.CodeUnavailable, "Vault")
	_, err = impatient.SetCredential(t.Context(), api.Owner{}, "sealed", api.SetCredential{Value: "unwritten", Terms: boundTo("elsewhere.test")})
	wantProblem(t, err, api.CodeUnavailable, "Vault")
	Equal(t, "whether the error shows Vault's address", strings.Contains(err.Error(), "127.0.0.1"), false)

	release()
	awaitStatus(t, g, "https://sealed.test/", http.StatusOK)
	Equal(t, "the token", g.bearerAt(t, "sealed.test"), secret)
	Eventually(t, func() error {
		if keys := fmt.Sprint(vaultKeys(t, vaultinject.DefaultMounts.Credentials+"/metadata/project-1")); strings.Contains(keys, "doomed") || !strings.Contains(keys, "sealed") {
			return errors.New("Vault has " + keys)
		}
		if secrets := inVault(t, "default", "default", "secrets"); len(secrets) > 0 {
			return fmt.Errorf("Vault has the secrets %v", secrets)
		}
		return nil
	})
}

func TestADeletedSandboxLeavesNothingInVault(t *testing.T) {
	g, operator := newGuest(t, allowing("own.test")), Must(local.VaultOperator())(t)
	traces := func() (found []string) {
		// Others come and go meanwhile, so a failed read is not a failure.
		note := func(kind string, record any) {
			if strings.Contains(fmt.Sprint(record), g.id) {
				found = append(found, kind)
			}
		}
		for _, id := range vaultKeys(t, "identity/entity/id") {
			entity, _ := operator.Logical().Read(fmt.Sprint("identity/entity/id/", id))
			note("entity", entity)
		}
		for _, accessor := range vaultKeys(t, "auth/token/accessors") {
			token, _ := operator.Auth().Token().LookupAccessor(fmt.Sprint(accessor))
			note("token", token)
		}
		note("credential", vaultKeys(t, vaultinject.DefaultMounts.Credentials+"/metadata"))
		return found
	}
	Equal(t, "what Vault has of a sandbox with no credential", fmt.Sprint(traces()), "[]")
	secret := store(t, client, api.Owner{Sandbox: g.id}, "own", boundTo("own.test"))
	g.set(t, using("own", "own.test"))
	Equal(t, "the token", g.bearerAt(t, "own.test"), secret)
	Equal(t, "what Vault has of it", fmt.Sprint(traces()), "[entity token credential]")
	// This connection's socket must not keep the namespace alive.
	g.stream(t, "own.test", false)
	Check(t, client.DeleteSandbox(t.Context(), g.id))
	Equal(t, "what Vault has left", fmt.Sprint(traces()), "[]")
	wantOnlyTheWarmPool(t)
}

func TestRotatingTheRootBreaksNoSandbox(t *testing.T) {
	const trusted = "cat $NODE_EXTRA_CA_CERTS"
	old := newGuest(t, allowing("rotated.test"))
	oldRoot := old.try(t, trusted)
	oldID := Must(Must(local.VaultOperator())(t).Logical().Read(vaultinject.DefaultMounts.PKI + "/issuer/default/json"))(t).Data["issuer_id"]
	outputOf(t, yurt("vault", "rotate-root"))
	// A gateway that starts afresh must find the old root by the record alone.
	kill(t, pidOf(t, "gateway"))
	awaitStatus(t, old, "https://rotated.test/", http.StatusOK)
	Equal(t, "the old sandbox's roots", old.try(t, trusted), oldRoot)
	fresh := newGuest(t, allowing("rotated.test"))
	fresh.get(t, "https://rotated.test/").want(t, http.StatusOK, "hello")
	Equal(t, "whether a new sandbox trusts the old root", strings.Contains(fresh.try(t, trusted), oldRoot), false)

	Must(Must(local.VaultOperator())(t).Logical().Delete(fmt.Sprint(vaultinject.DefaultMounts.PKI, "/issuer/", oldID)))(t)
	Eventually(t, func() error {
		if !strings.Contains(old.try(t, trusted), fresh.try(t, trusted)) {
			return errors.New("the old sandbox has not been given the new root")
		}
		return nil
	})
	Equal(t, "curl", old.try(t, "curl -sS https://rotated.test/"), "hello from rotated.test")
}
