package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/registries"
	"github.com/yurt-sandbox/yurt/internal/image"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// example runs in a project of its own, and returns what it printed.
func example(t *testing.T, name string, env []string, args ...string) (*api.Client, string) {
	own := newTenant(t, "default", "example-"+name, false)
	command := exec.Command(filepath.Join(Root(), "bin", "examples", name), args...)
	command.Env = append([]string{"YURT_URL=" + own.URL, "YURT_API_KEY=" + own.Key}, env...)
	return own, outputOf(t, command)
}

// The model is a script, which ends by repeating all that its tools told it.
func TestTheToolLoopExample(t *testing.T) {
	t.Parallel()
	script := [][2]string{
		{"write_file", `{"path": "src/a.py", "content": "open('out', 'w').write(str(6*7)); exit(3)"}`},
		{"run", `{"command": "python3 src/a.py"}`}, {"read_file", `{"path": "out"}`}, {"read_file", `{"path": "absent"}`},
	}
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Messages []struct{ Role, Content string }
		}
		_ = json.NewDecoder(r.Body).Decode(&request)
		var results []string
		for _, message := range request.Messages {
			if message.Role == "tool" {
				results = append(results, strings.TrimSpace(message.Content))
			}
		}
		reply := fmt.Sprintf(`"content": %q`, strings.Join(results, " | "))
		if turn := len(results); turn < len(script) {
			reply = fmt.Sprintf(`"tool_calls": [{"id": "%d", "type": "function", "function": {"name": %q, "arguments": %q}}]`, turn, script[turn][0], script[turn][1])
		}
		fmt.Fprintf(w, `{"choices": [{"message": {"role": "assistant", %s}}]}`, reply)
	}))
	defer model.Close()
	own, answer := example(t, "toolloop", []string{"MODEL_URL=" + model.URL}, "a task")
	Equal(t, "the answer", answer, "wrote /root/src/a.py | exited, with code 3 | 42 | error: /root/absent: no such file or directory")
	Equal(t, "the sandboxes that are left", len(Must(own.Sandboxes(t.Context(), api.SandboxFilter{}))(t).Items), 0)
}

func TestTheForksExample(t *testing.T) {
	SoakOnly(t)
	t.Parallel()
	own, winner := example(t, "forks", nil)
	Equal(t, "the sandboxes that are left", len(Must(own.Sandboxes(t.Context(), api.SandboxFilter{}))(t).Items), 1)
	Contains(t, "the fix that was kept", Must(own.Run(t.Context(), winner, api.RunCommand{Cmd: "cat calendars.py"}))(t).Stdout, "400")
	Check(t, own.DeleteSandbox(t.Context(), winner))
}

// buildExample builds the Dockerfile of the example with a fixture's name, as a template of that name. Its
// base is the fixture, which has its packages already, with the tests' own repository as its only source.
func buildExample(t *testing.T, fixture image.Fixture, flags ...string) {
	world.Serve("packages.test", registries.Apt())
	prepared, log := build(t, api.BuildTemplate{
		Name: "prepared", Dockerfile: "FROM yurt/" + installFixture(t, fixture) + "\nRUN echo 'deb [trusted=yes] https://packages.test/apt /' >/etc/apt/sources.list",
	})
	t.Cleanup(func() { deleteBuilt(t, "prepared", "") })
	Equal(t, "the state after "+log, prepared.State, api.BuildReady)
	name := string(fixture)
	buildWithCLI(t, append(flags, name, filepath.Join(Root(), "examples", name), "--build-arg", "BASE=yurt/prepared", "--allow", "packages.test")...)
	t.Cleanup(func() { deleteBuilt(t, name, "") })
}
