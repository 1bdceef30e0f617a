package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestTheEgressCommands(t *testing.T) {
	set := func(secret string, flags ...string) outcome {
		command := yurt(append([]string{"credential", "set", "typed"}, flags...)...)
		command.Stdin = strings.NewReader(secret)
		return outcomeOf(t, command)
	}
	split := set("first-half\r\nX-Evil: second-half\n", "--host", "typed.test")
	Equal(t, "the exit code", split.code, 1)
	Equal(t, "whether the refusal shows the secret", strings.Contains(split.stderr, "half"), false)
	Contains(t, "the refusal", set("value", "--host", "typed.test", "--user-id", "").stderr, "--user-id is empty")
	Contains(t, "the refusal", set("value").stderr, "--host")
	Equal(t, "the exit code", set("\ufeffpasted-secret\n", "--host", "https://Typed.test/", "--header", "X-Key").code, 0)
	Contains(t, "the list", outputOf(t, yurt("credential", "ls")), "typed.test")

	Equal(t, "the output", outputOf(t, yurt("run", "--allow", " TYPED.test. ,b.test", "--credential", "typed", "--", "curl", "-sS", "https://typed.test/")), "hello from typed.test")
	Equal(t, "the header", arrived(t, "typed.test").Request.Header.Get("X-Key"), "pasted-secret")

	id, file := create(t, api.CreateSandbox{}).ID, filepath.Join(t.TempDir(), "policy.json")
	Check(t, os.WriteFile(file, []byte("\ufeff{\r\n\"allow\": [{\"host\": \"A.test\", \"methods\": [\"get\"]}]}\r\n"), 0o600))
	outputOf(t, yurt("network", "set", id, "--policy", file, "--deny", "b.test"))
	Equal(t, "the policy", outputOf(t, yurt("network", "show", id)), "allow  GET a.test\ndeny   b.test")
	outputOf(t, yurt("credential", "rm", "typed"))
	Contains(t, "the refusal", outcomeOf(t, yurt("run", "--credential", "typed", "--", "true")).stderr, "yurt credential set typed")

	Contains(t, "the refusal", outcomeOf(t, yurt("ceiling", "set", "--allow", "", "--deny", "a.test")).stderr, "allow")
	Contains(t, "the refusal", outcomeOf(t, yurt("network", "set", id, "--deny", "a.test", "--deny", "")).stderr, "deny[1]")
	for flag, cause := range map[string]string{
		"--allow-private=a.test": "CIDR", "--allow-private=169.254.0.0/16": "cannot be opened", "--resolver=dns": "address and a port", "--upstream-ca=" + file: "no certificate",
	} {
		Contains(t, "the refusal of "+flag, outcomeOf(t, yurt("up", flag)).stderr, cause)
	}
}

func TestBadEgressRequestsAreRefusedByName(t *testing.T) {
	network := "/sandboxes/" + create(t, api.CreateSandbox{}).ID + "/network"
	const bindings = `"bindings": [{"host": "a.test"}]`
	for _, c := range []struct{ path, body, cause string }{
		{network, `{"allow": ["https://a.test/v1"]}`, `"paths": ["/v1"]`},
		{network, `{"allow": ["a.test", "*a.test"]}`, `allow[1] "*a.test": a wildcard stands for whole leading labels: write "*.a.test"`},
		{network, `{"allow": [{"host": "a.test", "method": ["GET"]}]}`, `unknown field "method"`},
		{network, `{"allow": [{"host": "a.test", "methods": []}]}`, "empty list"},
		{network, `{"allow": [7]}`, "a rule is a string"},
		{network, `{"allow": [null]}`, "allow[0]"},
		{network, `{"allow": "a.test"}`, "allow"},
		{network, `{"allowed": []}`, "allowed: unknown field"},
		{network, `{"deny": ["a\u0000.test"]}`, "control"},
		{network, `{"credentials": ["a@team"]}`, "org, project, user or sandbox"},
		{"/ceiling", `{"allow": ["10.1.2.3/8"]}`, "write 10.0.0.0/8"},
		{"/credentials/a", `{"value": "sec\nret", ` + bindings + `}`, "value"},
		{"/credentials/a", `{"value": "hunter2", "bindings": [{"host": "*"}]}`, "bindings[0]"},
		{"/credentials/a", `{"value": "hunter2"}`, "bindings"},
		{"/credentials/a", `{"value": "hunter2", "bindings": [{"host": "a.test", "format": "\u0000{secret}"}]}`, "format"},
		{"/credentials/a%2Fb", `{"value": "hunter2", ` + bindings + `}`, "name"},
		{"/ceiling", `{"deny": ["a.test"], "Deny": ["b.test"]}`, "twice"},
		{"/ceiling?scope=", `{}`, "scope"},
		{"/credentials/a", `{"value": "hunter2", "bindings": [{"host": "a.test", "paths": []}]}`, "empty list"},
		{"/credentials/a", `{"value": "sk_live_123", "bindings": [{"host": "a.test", "basic_user": "sk_live_123"}]}`, "contains the value"},
		{"/credentials/a?user_id=100%", `{"value": "hunter2", ` + bindings + `}`, "malformed"},
		{"/credentials/a?user_id=", `{"value": "hunter2", ` + bindings + `}`, "user_id"},
		{"/credentials/a?user_id=%00", `{"value": "hunter2", ` + bindings + `}`, "user_id"},
		{"/credentials/a?scope=org&user_id=ann", `{"value": "hunter2", ` + bindings + `}`, "scope"},
	} {
		Contains(t, "the refusal of "+c.path+" "+c.body, decode[api.Problem](t, request(t, http.MethodPut, c.path, c.body), http.StatusBadRequest).Detail, c.cause)
	}
	for _, path := range []string{"/audit?cursor=x", "/audit?since=yesterday", "/audit?actor=%00", "/audit?user_id=", "/audit?user_id=%C3&credential=%A9", "/credentials?cursor=e30x"} {
		Equal(t, "the code for "+path, decode[api.Problem](t, request(t, http.MethodGet, path, ""), http.StatusBadRequest).Code, api.CodeInvalidRequest)
	}
	Equal(t, "the policy after all that", len(decode[api.Network](t, request(t, http.MethodGet, network, ""), http.StatusOK).Allow), 0)
}
