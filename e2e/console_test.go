package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestTheConsoleInABrowser(t *testing.T) {
	t.Parallel()
	admin := newProject(t, "console", "agents")
	t.Cleanup(func() {
		ctx := context.Background()
		for _, sandbox := range Must(admin.Sandboxes(ctx, api.SandboxFilter{}))(t).Items {
			Check(t, admin.DeleteSandbox(ctx, sandbox.ID))
		}
	})
	_, key, _ := strings.Cut(outputOf(t, admin.yurt("console", "--link")), "/#key=")
	Equal(t, "whether the link's key expires", Must(holding("", key).WhoAmI(t.Context()))(t).ExpiresAt != nil, true)
	nodeTestOf(t, "browser", []string{"CONSOLE_KEY=" + key, "CHROMIUM=" + Must(setup.Find("chromium"))(t)}, "console.test.mjs")
}

func TestTheConsolesTerminalEmulator(t *testing.T) {
	t.Parallel()
	nodeTestOf(t, "browser", []string{"CONSOLE_SOURCE=" + filepath.Join(Root(), "controlplane", "console", "static")}, "emulator.test.mjs")
}

func TestASocketThatOnlyWatchesWakesNothing(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{}).ID
	url := "ws" + access.URL[len("http"):] + "/api/v1/sandboxes/" + id + "/commands/" + background(t, id, api.RunCommand{Cmd: "cat", OpenStdin: true}) + "/socket?wake=false"
	browser := websocket.Dialer{Subprotocols: []string{"yurt", "yurt.key." + access.APIKey}}
	socket, _, err := browser.Dial(url, nil)
	Check(t, err)
	defer socket.Close()
	var message api.SocketMessage
	Check(t, socket.ReadJSON(&message))
	Must(client.PauseSandbox(t.Context(), id))(t)

	Check(t, socket.WriteMessage(websocket.BinaryMessage, []byte("typed\n")))
	Check(t, socket.ReadJSON(&message))
	wantProblem(t, message.Problem, api.CodeSandboxPaused, "does not wake it")
	_, refusal, _ := browser.Dial(url, nil)
	Equal(t, "the status of a new socket", refusal.StatusCode, http.StatusConflict)
	Equal(t, "the state", Must(client.Sandbox(t.Context(), id))(t).State, api.StatePaused)
}

func TestAddingToAPolicyKeepsTheRestOfIt(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{}).ID
	extend := func(more api.ExtendNetwork) (api.Network, error) { return client.ExtendNetwork(t.Context(), id, more) }
	Must(extend(api.ExtendNetwork{Deny: api.Hosts("0.added.test")}))(t)
	var together sync.WaitGroup
	for i := range 4 {
		together.Go(func() {
			if _, err := extend(api.ExtendNetwork{Allow: api.Hosts(fmt.Sprint(i, ".added.test"))}); err != nil {
				t.Error(err)
			}
		})
	}
	together.Wait()
	outputOf(t, yurt("network", "allow", id, "1.Added.test."))
	network := Must(client.Sandbox(t.Context(), id))(t).Network
	Equal(t, "the lengths of the lists", [2]int{len(network.Allow), len(network.Deny)}, [2]int{4, 1})
	Equal(t, "the statuses", sh(t, id, `curl -s -w '%{http_code} ' -o /dev/null 'http://[0-4].added.test/'`), "403 200 200 200 403")

	_, err := extend(api.ExtendNetwork{})
	wantProblem(t, err, api.CodeInvalidRequest, "give an entry")
	_, err = extend(api.ExtendNetwork{Allow: api.Hosts("not a host")})
	wantProblem(t, err, api.CodeInvalidRequest, "allow[0]")
	Contains(t, "the refusal", decode[api.Problem](t, request(t, http.MethodPatch, "/sandboxes/"+id+"/network", `{"credentials": ["a"]}`), http.StatusBadRequest).Detail, "credentials")
}
