package e2e_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/e2e/registries"
	"github.com/yurt-sandbox/yurt/internal/image"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// demanding refuses a request without the header, and echoes the one that it gets.
func demanding(authorization string, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("X-Seen", r.Header.Get("Authorization")); r.Header.Get("Authorization") != authorization {
			http.Error(w, "no credential", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

func TestRealToolsUseASecretThatIsNowhereToBeFound(t *testing.T) {
	t.Parallel()
	secret := store(t, client, api.Owner{}, "tools", api.Terms{Placeholder: "API_KEY", Bindings: []api.Binding{{Host: "git.tools.test", BasicUser: "git"}, {Host: "tools.test"}}})
	pair := base64.StdEncoding.EncodeToString([]byte("git:" + secret))
	git, mux, heard := Must(registries.NewGit(t.Context(), t.TempDir()))(t), http.NewServeMux(), make(chan struct{})
	for path, handler := range map[string]http.Handler{
		"/pypi/": registries.PyPI(), "/npm/": registries.NPM(), "/apt/": registries.Apt(), "/hello": registries.Hello(),
		"/go/": Must(registries.NewGoClient(t.Context(), t.TempDir()))(t),
	} {
		mux.Handle(path, handler)
	}
	// The second event waits until the guest says that it has the first.
	mux.HandleFunc("/heard", func(http.ResponseWriter, *http.Request) { close(heard) })
	mux.HandleFunc("POST /stream", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "data: one\n\n")
		_ = http.NewResponseController(w).Flush()
		<-heard
		fmt.Fprintf(w, "data: %s\n\n", secret)
	})
	world.Serve("git.tools.test", demanding("Basic "+pair, git))
	world.Serve("tools.test", demanding("Bearer "+secret, mux))

	// The canary takes the road that a secret must not, and shows that each search can find one.
	canary := rand.Text()
	toolbox := image.Toolbox
	if Soak() {
		toolbox = image.FullToolbox
	}
	request := api.CreateSandbox{
		Template: installFixture(t, toolbox), Resources: api.Resources{MemoryMB: 512, DiskMB: 2048}, Env: map[string]string{"CANARY": canary},
		Network: new(allowing("tools.test", "*.tools.test")),
	}
	id := create(t, request).ID
	g := &guest{id: id, client: client}
	Contains(t, "curl without the credential", g.try(t, registries.CurlGet("tools.test").Shell), "401")
	g.set(t, using("tools", "tools.test", "*.tools.test"))
	for _, tool := range []struct {
		name string
		registries.Use
	}{
		{"curl", registries.CurlGet("tools.test")}, {"git clone", registries.GitClone("git.tools.test")}, {"git push", registries.GitPush("git.tools.test", "work", "Pushed")},
		{"pip", registries.PipInstall("tools.test")}, {"uv", registries.UVInstall("tools.test")}, {"npm", registries.NPMInstall("tools.test")},
		{"apt", registries.AptInstall("tools.test")}, {"node", registries.NodeGet("tools.test")}, {"go", registries.GoGet("tools.test")}, {"java", registries.JavaGet("tools.test")},
		{"a streaming API, with Python 3.13's checks", registries.Use{Prints: "data: " + masked(secret), Shell: `python3 -c "
import http.client, os, ssl
tls = ssl.create_default_context()
tls.verify_flags |= ssl.VERIFY_X509_STRICT
def call(path):
    c = http.client.HTTPSConnection('tools.test', context=tls)
    c.request('POST', path, '{}', {'Authorization': 'Bearer ' + os.environ['API_KEY']})
    return c.getresponse()
events = call('/stream')
events.readline()
call('/heard')
print(events.read().decode().strip())" | tee /root/reply`}},
	} {
		t.Run(tool.name, func(t *testing.T) {
			// Under emulation these three take longer than all the rest.
			if tool.name == "npm" || tool.name == "apt" || tool.name == "java" {
				SoakOnly(t)
			}
			Equal(t, "the output", sh(t, id, tool.Shell), tool.Prints)
		})
	}
	Equal(t, "the pushed commit", Must(git.LastMessage(t.Context(), "work"))(t), "Pushed")
	g.try(t, "curl -s 'https://tools.test/hello?'$CANARY-query 'https://refused.test/?'$CANARY-query; echo $CANARY >/root/canary; sync")
	auditOf(t, client, api.AuditFilter{Sandbox: id})

	spellings := []string{secret[4:], url.QueryEscape(secret), pair[8 : len(pair)-4]}
	slot, pid := slotOf(t, id)
	Equal(t, "whether the guest's memory has the canary", memoryHas(t, pid, canary), true)
	Equal(t, "whether the guest's memory has the secret", memoryHas(t, pid, spellings...), false)
	disk, database := filepath.Join(slot, vmm.DiskFile), filepath.Join(stateDir(), "data", stack.Postgres)
	for _, place := range []string{disk, database} {
		Equal(t, "whether "+place+" has the canary", filesWith(t, []string{place}, canary) != "", true)
	}
	records := []string{filepath.Join(stateDir(), "logs"), filepath.Join(stateDir(), "data")}
	Equal(t, "the files with the secret", filesWith(t, append(records, disk), spellings...), "")
	Equal(t, "the files with a query string", filesWith(t, records, canary+"-query"), "")
}
