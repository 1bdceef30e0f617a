package e2e_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// inVault lists what a project has in one of its folders there.
func inVault(t testing.TB, organisation, project, folder string) []any {
	t.Helper()
	var id int64
	Check(t, database(t).QueryRow(t.Context(),
		`SELECT p.id FROM projects p JOIN organisations o ON o.id = organisation_id WHERE o.name = $1 AND p.name = $2`, organisation, project).Scan(&id))
	return vaultKeys(t, fmt.Sprintf("%s/metadata/project-%d/%s", vaultinject.DefaultMounts.Credentials, id, folder))
}

// serveArrivals answers /PART with the headers of each request whose target has that part, by path.
func serveArrivals(w http.ResponseWriter, r *http.Request) {
	byPath := map[string]http.Header{}
	for _, arrival := range world.Got(r.URL.Path) {
		byPath[arrival.Request.URL.Path] = arrival.Request.Header
	}
	_ = json.NewEncoder(w).Encode(byPath)
}

func TestE2BNetworks(t *testing.T) {
	t.Parallel()
	owner, hidden := newProject(t, "e2b-networks", "main"), rand.Text()
	world.Point("second.sdk.test", testnet.Public2)
	world.Serve("echo.sdk.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _ = r.Header.Write(w) }))
	arrivals := httptest.NewServer(http.HandlerFunc(serveArrivals))
	defer arrivals.Close()
	Must(owner.SetCredential(t.Context(), api.Owner{}, "shared", api.SetCredential{Value: hidden + "-shared", Terms: boundTo("*.listed.sdk.test")}))(t)
	Must(owner.SetCredential(t.Context(), api.Owner{UserID: "ann"}, "own", api.SetCredential{
		Value: hidden + "-ann", Terms: api.Terms{Bindings: []api.Binding{{Host: "*.listed.sdk.test", Header: "X-Key"}}},
	}))(t)

	env := []string{"E2B_API_KEY=" + api.E2BKey(owner.Key), "HIDDEN=" + hidden, "ARRIVALS=" + arrivals.URL, "ORIGIN_ADDRESSES=" + testnet.Public + " " + testnet.Public2}
	t.Run(oldestPython, func(t *testing.T) {
		SoakOnly(t)
		pytest(t, oldestPython, env, "test_network.py")
	})
	t.Run(newestPython, func(t *testing.T) { pytest(t, newestPython, env, "test_network.py") })
	t.Run("js", func(t *testing.T) { nodeTest(t, env, "network.test.mjs") })

	Equal(t, "what Vault has left", fmt.Sprint(inVault(t, "e2b-networks", "main", "")), "[shared]")
	records := []string{filepath.Join(stateDir(), "data"), filepath.Join(stateDir(), "logs")}
	Equal(t, "the files with a value", filesWith(t, records, hidden), "")
	audited := fmt.Sprint(auditOf(t, owner.Client, api.AuditFilter{Credential: "secrets/rotated"}))
	for _, event := range []string{"secret.create", "secret.update", "injected", "secret.delete"} {
		Contains(t, "the secret's audit trail", audited, event)
	}
}

func TestE2BNetworksKeepWithinTheirBounds(t *testing.T) {
	t.Parallel()
	owner, stranger := newProject(t, "e2b-bounds", "main"), newProject(t, "e2b-bounds", "stranger")
	hidden := rand.Text()
	secret := decode[struct{ SecretID string }](t, owner.asSDK(t, http.MethodPost, "/secrets", `{"name": "key", "value": "`+hidden+`"}`), http.StatusCreated).SecretID
	const rules = `"rules": {"*.bounds.test": [{"transform": {"headers": {"Authorization": "Bearer ${e2b.secrets.key}"}}}]}`
	g := guestIn(t, owner.Client, owner.createAsSDK(t, `{"templateID": "base", "network": {`+rules+`}}`).SandboxID)
	update := func(caller holder, options string) int {
		return caller.asSDK(t, http.MethodPut, "/sandboxes/"+g.id+"/network", "{"+options+"}").StatusCode
	}
	rulesInVault := func() int { return len(inVault(t, "e2b-bounds", "main", "headers")) }

	t.Run("another tenant can neither see, change nor send a secret", func(t *testing.T) {
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			for _, name := range []string{"key", secret} {
				Equal(t, method+" of "+name, stranger.asSDK(t, method, "/secrets/"+name, `{"value": "theirs"}`).StatusCode, http.StatusNotFound)
			}
		}
		Equal(t, "its list", len(decode[[]any](t, stranger.asSDK(t, http.MethodGet, "/secrets", ""), http.StatusOK)), 0)
		refusal := decode[struct{ Message string }](t, stranger.asSDK(t, http.MethodPost, "/sandboxes", `{"network": {`+rules+`}}`), http.StatusBadRequest)
		Contains(t, "the refusal", refusal.Message, `the secret "key"`)
		_, err := stranger.CreateSandbox(t.Context(), api.CreateSandbox{Network: Must(owner.Sandbox(t.Context(), g.id))(t).Network})
		wantProblem(t, err, api.CodeInvalidRequest, "headers")
		Equal(t, "its update", update(stranger, ""), http.StatusNotFound)
		Equal(t, "its own of that name", stranger.asSDK(t, http.MethodPost, "/secrets", `{"name": "key", "value": "theirs"}`).StatusCode, http.StatusCreated)
		Equal(t, "the owner's token", g.bearerAt(t, "a.bounds.test"), hidden)
	})

	t.Run("a private address needs the operator's opening, and an entry", func(t *testing.T) {
		world.Point("opened.bounds.test", testnet.Opened)
		g.get(t, "http://"+testnet.Opened+"/bounds-unlisted").want(t, http.StatusForbidden, "private")
		g.get(t, "https://opened.bounds.test/bounds-unlisted").want(t, http.StatusForbidden, "private")
		Equal(t, "the update", update(owner, rules+`, "allowOut": ["`+testnet.Opened+`", "`+testnet.Private+`"]`), http.StatusNoContent)
		g.get(t, "http://"+testnet.Opened+"/bounds-opened").want(t, http.StatusOK, "hello")
		g.get(t, "http://"+testnet.Private+"/bounds-shut").want(t, http.StatusForbidden, "has not opened")
		neverArrived(t, "/bounds-unlisted", "/bounds-shut")
	})

	t.Run("the ceiling holds", func(t *testing.T) {
		Must(owner.SetCeiling(t.Context(), api.ScopeProject, api.Ceiling{Allow: api.Hosts("a.bounds.test")}))(t)
		Equal(t, "the update", update(owner, rules+`, "allowOut": ["*.bounds.test", "0.0.0.0/0"], "denyOut": ["0.0.0.0/0"]`), http.StatusNoContent)
		Equal(t, "the token", g.bearerAt(t, "a.bounds.test"), hidden)
		g.get(t, "https://over.bounds.test/bounds-over").want(t, http.StatusForbidden, "ceiling")
		g.get(t, "http://"+testnet.Public+"/bounds-over").want(t, http.StatusForbidden, "ceiling")
		neverArrived(t, "/bounds-over")
		Equal(t, "the queries for the name", world.Asked("over.bounds.test"), 0)
	})

	t.Run("Yurt's own API keeps the rules only if they are sent back", func(t *testing.T) {
		network := *Must(owner.Sandbox(t.Context(), g.id))(t).Network
		Equal(t, "whether it shows the value", strings.Contains(fmt.Sprint(network.Headers), hidden), false)
		_, err := owner.SetNetwork(t.Context(), g.id, api.Network{Allow: network.Allow, Headers: &api.HeaderRules{ID: network.Headers.ID, Hosts: []api.HostHeaders{}}})
		wantProblem(t, err, api.CodeInvalidRequest, "headers has been edited")
		g.set(t, network)
		Equal(t, "the token", g.bearerAt(t, "a.bounds.test"), hidden)
		Equal(t, "the rules in Vault", rulesInVault(), 1)
		g.set(t, allowing("a.bounds.test"))
		Equal(t, "the token", g.bearerAt(t, "a.bounds.test"), "")
		Equal(t, "the rules in Vault", rulesInVault(), 0)
	})
}
