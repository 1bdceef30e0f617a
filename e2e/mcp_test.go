package e2e_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestMCP(t *testing.T) {
	t.Parallel()
	admin := newMCPProject(t, "tools")
	member := admin.key(t, api.RoleMember)
	secret := store(t, member.Client, api.Owner{}, "mcp", boundTo("allowed.mcp.test"))
	settings := []string{"allow=Allowed.mcp.test", "credential=mcp", "max-sandboxes=2", "max-output-bytes=1200", "name=shared"}
	// One policy over both transports, so the two share a sandbox.
	stdio, web := connectMCP(t, mcpOverStdio(member, settings...)), connectMCP(t, mcpOverHTTP(member, settings...))
	id := stdio.create(t).sandbox
	stranger, viewer := newMCPProject(t, "stranger"), admin.key(t, api.RoleViewer)

	for name, transport := range map[string]mcpTransport{"stdio": mcpOverStdio, "http": mcpOverHTTP} {
		c := map[string]mcpClient{"stdio": stdio, "http": web}[name].in(id)
		t.Run(name+" runs commands", func(t *testing.T) { testMCPCommands(t, c) })
		t.Run(name+" reads and writes files", func(t *testing.T) { testMCPFiles(t, c, "/tmp/"+name) })
		t.Run(name+" takes no wider argument", func(t *testing.T) {
			c.in("").refuses(t, "network", "create_sandbox", "network", map[string]any{"allow": []string{"*"}})
			c.in("").refuses(t, "template", "create_sandbox", "template", "other")
			c.refuses(t, "inherit_credentials", "fork_sandbox", "inherit_credentials", true)
			c.refuses(t, "quota of sandboxes is 2", "fork_sandbox", "count", 2)
			c.refuses(t, "allows no public port", "expose_port", "port", 8000, "public", true)
			c.refuses(t, "pattern", "stop_command", "command_id", "..")
		})
		t.Run(name+" names bad input", func(t *testing.T) {
			c.refuses(t, `unknown tool "absent"`, "absent")
			c.refuses(t, `missing properties: ["command"]`, "run_command", "command", nil)
			c.refuses(t, "wait_seconds", "run_command", "command", "true", "wait_seconds", "5")
			c.refuses(t, "NUL", "run_command", "command", "a\x00b")
			c.refuses(t, "over the limit of 131071", "run_command", "command", strings.Repeat("x", 1<<17))
			c.refuses(t, "octal", "write_file", "path", "/tmp/refused", "content", "", "mode", "999")
			c.refuses(t, "is a device", "read_file", "path", "/dev/zero")
			c.refuses(t, "the sandbox's agent", "expose_port", "port", 49900)
			c.in(strings.Repeat("X", 5000)).refuses(t, "X[Trimmed: 3937 bytes are left out here.]X", "list_files")
			Equal(t, "a call with nulls", c.call(t, "list_files", "path", nil, "offset", nil), c.call(t, "list_files"))
		})
		t.Run(name+" keeps others out", func(t *testing.T) {
			connectMCP(t, transport(stranger, settings...)).in(id).refusesTheSandbox(t, "this server has no sandbox")
			narrower := connectMCP(t, transport(member, "name=shared"))
			narrower.in(id).refusesTheSandbox(t, "this server has no sandbox")
			Equal(t, "another policy's list", narrower.call(t, "list_sandboxes"), "Sandboxes: 0 of at most 5.")
			watcher := connectMCP(t, transport(viewer, settings...))
			Contains(t, "a viewer's list", watcher.call(t, "list_sandboxes"), id)
			watcher.refuses(t, "needs the role member", "create_sandbox")
			watcher.in(id).refusesTheSandbox(t, "needs the role member")
		})
		t.Run(name+" confines a token", func(t *testing.T) {
			confined := connectMCP(t, transport(member.token(t, id, api.CreateToken{})))
			Equal(t, "its tools", fmt.Sprint(confined.toolNames(t)), "[list_files read_file read_output run_command stop_command write_file]")
			Contains(t, "its sandbox", confined.sh(t, "cat /proc/sys/kernel/hostname"), id)
			confined.in("sother").refusesTheSandbox(t, `"sandbox"`)
		})
	}
	stdio, web = stdio.in(id), web.in(id)

	t.Run("the network is the operator's", func(t *testing.T) {
		Equal(t, "the statuses", web.sh(t, `curl -s -w '%{http_code} ' -o /dev/null https://allowed.mcp.test/mcp -o /dev/null http://denied.mcp.test/`), "200 403 ")
		Equal(t, "the credential", arrived(t, "allowed.mcp.test/mcp").Request.Header.Get("Authorization"), "Bearer "+secret)
		neverArrived(t, "denied.mcp.test")
	})
	t.Run("a widened sandbox is refused", func(t *testing.T) {
		Must(admin.SetNetwork(t.Context(), id, using("mcp", "allowed.mcp.test", "denied.mcp.test")))(t)
		stdio.refusesTheSandbox(t, "changed the network")
		web.refusesTheSandbox(t, "changed the network")
		Contains(t, "the list", web.in("").call(t, "list_sandboxes"), "unusable")
		Must(admin.SetNetwork(t.Context(), id, using("mcp", "allowed.mcp.test")))(t)
		Must(admin.ExposePort(t.Context(), id, 9000, api.ExposePort{Public: true}))(t)
		web.refusesTheSandbox(t, "changed the ports")
		Check(t, admin.RemovePort(t.Context(), id, 9000))
	})
	t.Run("a sandbox with no label is not its own", func(t *testing.T) {
		labels := Must(admin.Sandbox(t.Context(), id))(t).Metadata
		Must(admin.UpdateSandbox(t.Context(), id, api.UpdateSandbox{Metadata: map[string]string{}}))(t)
		stdio.refusesTheSandbox(t, "this server has no sandbox")
		web.refusesTheSandbox(t, "this server has no sandbox")
		Must(admin.UpdateSandbox(t.Context(), id, api.UpdateSandbox{Metadata: labels}))(t)
	})
	t.Run("a call renews the time to live", func(t *testing.T) {
		soon := Must(admin.UpdateSandbox(t.Context(), id, api.UpdateSandbox{TTLSeconds: new(600)}))(t)
		web.call(t, "list_files")
		renewed := Must(admin.Sandbox(t.Context(), id))(t)
		Equal(t, "whether it is later", renewed.ExpiresAt.After(soon.ExpiresAt.Add(49*time.Minute)), true)
	})
	t.Run("a server has a private link, and goes on in a fork", func(t *testing.T) {
		Must(member.WriteFile(t.Context(), id, at("/serve.py"), "", strings.NewReader(mcpGuestServer)))(t)
		server := mcpFind(t, `^Still running \(command_id (\w+)`, web.call(t, "run_command", "command", "python3 -S -u /serve.py", "wait_seconds", 1))
		Eventually(t, func() error {
			if text := stdio.call(t, "read_output", "command_id", server, "wait_seconds", 1); !strings.HasSuffix(text, "offset 6. Output:\nready\n") {
				return errors.New(text)
			}
			return nil
		})
		Must(admin.ExposePort(t.Context(), id, 8000, api.ExposePort{FrameAncestors: []string{"https://app.test"}}))(t)
		url, token, _ := strings.Cut(mcpFind(t, `(http\S+)$`, web.call(t, "expose_port", "port", 8000)), "?yurt_token=")
		Equal(t, "who may frame it", fmt.Sprint(Must(admin.Port(t.Context(), id, 8000))(t).FrameAncestors), "[https://app.test]")
		wantTurnedAway(t, api.CodeUnauthorized, url)
		Equal(t, "the page", page(t, url, api.PortTokenHeader, token), "hello")
		Equal(t, "the actor", Must(admin.Audit(t.Context(), api.AuditFilter{Sandbox: id, Limit: 1}))(t).Items[0].Actor, member.id)

		fork := web.in(mcpFind(t, `sandbox (\w+)`, web.call(t, "fork_sandbox")))
		Contains(t, "the list", stdio.in("").call(t, "list_sandboxes"), "forked from "+id)
		forked := Must(admin.Sandbox(t.Context(), fork.sandbox))(t)
		Equal(t, "the fork's network", fmt.Sprint(forked.Network.Allow, forked.Network.Credentials), "[allowed.mcp.test] [mcp]")
		stdio.in("").refuses(t, "quota of sandboxes is 2", "create_sandbox")
		fork.call(t, "stop_command", "command_id", server)
		mcpFind(t, `^Exit code 137 .*(SIGKILL).*\nserved\n$`, fork.call(t, "read_output", "command_id", server, "offset", 6, "wait_seconds", 600))
		stdio.in(fork.sandbox).call(t, "delete_sandbox")
		fork.call(t, "delete_sandbox")
		fork.refuses(t, "has been deleted", "list_files")
	})
	t.Run("a revocation ends a call", func(t *testing.T) {
		var call sync.WaitGroup
		defer call.Wait()
		call.Go(func() {
			web.refuses(t, "has been revoked", "run_command", "command", "touch /begun; sleep 600", "wait_seconds", 600)
		})
		sh := api.RunCommand{Cmd: "until [ -e /begun ]; do sleep 0.1; done"}
		Must(admin.Run(t.Context(), id, sh))(t)
		Check(t, admin.RevokeKey(t.Context(), member.id))
		stdio.refuses(t, "has been revoked", "list_files")
	})
}

const mcpGuestServer = `
import _socket
server = _socket.socket()
server.bind(("127.0.0.1", 8000))
server.listen()
print("ready")
while True:
    conn = _socket.socket(fileno=server._accept()[0])
    conn.recv(65536)
    print("served")
    conn.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello")
    conn.close()
`

func testMCPCommands(t *testing.T, c mcpClient) {
	text := c.call(t, "run_command", "command", `read -r line; echo "$line $WHO $PWD" >&2; exit 3`, "stdin", "hi\n", "env", map[string]string{"WHO": "you"}, "cwd", "/tmp", "wait_seconds", 600)
	Equal(t, "the output", mcpFind(t, `^Exit code 3 .*\n(.*)\n$`, text), "hi you /tmp")
	Contains(t, "a timeout", c.call(t, "run_command", "command", "sleep 600", "timeout_seconds", 0.1, "wait_seconds", 600), "killed when timeout_seconds passed")
	c.refuses(t, "(cwd_not_found). list_files", "run_command", "command", "true", "cwd", "/absent")
	c.refuses(t, "command_not_found", "read_output", "command_id", "c1")

	text = c.call(t, "run_command", "command", `printf 'start'; printf '€%.0s' {1..1000}; printf end`, "wait_seconds", 600)
	head, tail := mcpFind(t, `\n(start€+)\n\[Trimmed`, text), mcpFind(t, `\]\n(€+end)$`, text)
	command, whole := mcpFind(t, `command_id (\w+)`, text), head
	for strings.Contains(text, "with offset") {
		text = c.call(t, "read_output", "command_id", command, "offset", json.Number(mcpFind(t, `with offset (\d+)`, text)), "length", 1200)
		whole += mcpFind(t, `\n(.*)$`, text)
	}
	Equal(t, "the bytes that were shown", len(head+tail), 1196)
	Equal(t, "the output, read on as each result says", whole, "start"+strings.Repeat("€", 1000)+"end")
}

func testMCPFiles(t *testing.T, c mcpClient, folder string) {
	text := "a" + strings.Repeat("€", 500)
	c.call(t, "write_file", "path", folder+"/a b&c.txt", "content", text, "mode", "755")
	Equal(t, "the start", c.call(t, "read_file", "path", folder+"/a b&c.txt"), "Trimmed to bytes 0 to 1198 of 1501. For what follows, call read_file with offset 1198.\n"+text[:1198])
	Equal(t, "the rest", c.call(t, "read_file", "path", folder+"/a b&c.txt", "offset", 1198), "From byte 1198 to the end, at 1501.\n"+text[1198:])
	Equal(t, "the end", c.call(t, "read_file", "path", folder+"/a b&c.txt", "offset", -7), "From byte 1495 to the end, at 1501.\n€€")
	c.refuses(t, "the file has 1501 bytes", "read_file", "path", folder+"/a b&c.txt", "offset", 1501)
	c.call(t, "write_file", "path", folder+"/empty", "content", "")
	Equal(t, "an empty file", c.call(t, "read_file", "path", folder+"/empty"), "All 0 bytes.\n")
	Equal(t, "the kernel's file", c.call(t, "read_file", "path", "/proc/sys/kernel/ostype"), "All 6 bytes.\nLinux\n")

	c.call(t, "write_file", "path", folder+"/bytes", "content", "AP8B", "encoding", "base64")
	c.refuses(t, "nothing was written", "write_file", "path", folder+"/bytes", "content", "%", "encoding", "base64")
	Contains(t, "a binary file", c.call(t, "read_file", "path", folder+"/bytes"), "has 3 bytes, and is not text")
	Equal(t, "its bytes", c.call(t, "read_file", "path", folder+"/bytes", "encoding", "base64"), "All 3 bytes. In base64:\nAP8B")
	Equal(t, "the folder", c.call(t, "list_files", "path", folder), "\"a b&c.txt\" file, 1501 bytes, mode 0755\n\"bytes\" file, 3 bytes, mode 0644\n\"empty\" file, 0 bytes, mode 0644\n")

	var picture bytes.Buffer
	noise := image.NewGray(image.Rect(0, 0, 64, 64))
	Must(rand.NewChaCha8([32]byte{}).Read(noise.Pix))(t)
	Check(t, png.Encode(&picture, noise))
	c.call(t, "write_file", "path", folder+"/picture", "content", base64.StdEncoding.EncodeToString(picture.Bytes()), "encoding", "base64")
	_, result := c.try(t, "read_file", "path", folder+"/picture")
	if shown, ok := result.Content[len(result.Content)-1].(*mcp.ImageContent); !ok || shown.MIMEType != "image/png" || !bytes.Equal(shown.Data, picture.Bytes()) {
		t.Errorf("the picture came as %+v", result.Content[0])
	}

	first := c.call(t, "list_files", "path", "/etc")
	shown := strings.Count(first, "\n")
	Contains(t, "a long folder", first, fmt.Sprintf("call list_files with offset %d.]", shown))
	Equal(t, "the entry at an offset", strings.Split(c.call(t, "list_files", "path", "/etc", "offset", shown-1), "\n")[0], strings.Split(first, "\n")[shown-1])
	c.refuses(t, "(file_not_found). list_files", "read_file", "path", folder+"/absent")
	c.refuses(t, "is a folder", "read_file", "path", folder)
}

func TestMCPLimitsSandboxesThatAreAskedForAtOnce(t *testing.T) {
	t.Parallel()
	h := newMCPProject(t, "limit")
	c := connectMCP(t, mcpOverHTTP(h, "max-sandboxes=1", "public-ports=true"))
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			if text, result := c.try(t, "create_sandbox"); result.IsError {
				Contains(t, "the refusal", text, "the MCP server's quota of sandboxes is 1")
			}
		})
	}
	calls.Wait()
	made := Must(h.Sandboxes(t.Context(), api.SandboxFilter{}))(t).Items
	if len(made) != 1 || made[0].Network != nil || made[0].ExpiresAt == nil {
		t.Fatalf("got %+v, want one sandbox that has no network and expires", made)
	}
	// A stranger gets as far as the guest, where nothing listens.
	wantTurnedAway(t, api.CodePortClosed, mcpFind(t, `(http\S+)$`, c.in(made[0].ID).call(t, "expose_port", "port", 8000, "public", true)))

	token := h.token(t, made[0].ID, api.CreateToken{RequestsPerMinute: new(int64(1))})
	wantProblem(t, api.ReadProblem(postMCP(t, "?allow=a.test", mcpListTools, "Authorization", "Bearer "+token.Key)), api.CodeInvalidRequest, "token cannot set a policy")
	wantProblem(t, api.ReadProblem(postMCP(t, "", mcpListTools, "Authorization", "Bearer "+token.Key)), api.CodeRateLimited, "the token")
}

// No replica has seen the client's handshake once this one has been replaced.
func TestAnMCPClientOutlivesTheControlPlane(t *testing.T) {
	h := newMCPProject(t, "restart")
	web := connectMCP(t, mcpOverHTTP(h)).create(t)
	stdio := connectMCP(t, mcpOverStdio(h)).in(web.sandbox)
	command := mcpFind(t, `command_id (\w+)`, web.call(t, "run_command", "command", "echo before"))
	kill(t, pidOf(t, stack.Control))
	// This one waits the outage out by itself.
	Contains(t, "the output over stdio", stdio.call(t, "read_output", "command_id", command), "\nbefore\n")
	awaitHealthy(t)
	Contains(t, "the output over HTTP", web.call(t, "read_output", "command_id", command), "\nbefore\n")
}

const mcpListTools = `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`

func postMCP(t testing.TB, query, body string, headers ...string) *http.Response {
	t.Helper()
	return visit(t, http.MethodPost, access.URL+"/mcp"+query, strings.NewReader(body), append(headers, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")...)
}

func TestMCPRefusesBadRequests(t *testing.T) {
	t.Parallel()
	const header = "Authorization"
	key := "Bearer " + access.APIKey
	served := postMCP(t, "", mcpListTools, header, key)
	Equal(t, "the status with no handshake", served.StatusCode, http.StatusOK)
	Contains(t, "its answer", string(Must(io.ReadAll(served.Body))(t)), "run_command")
	Equal(t, "the status of broken JSON", postMCP(t, "", "{", header, key).StatusCode, http.StatusBadRequest)
	Equal(t, "its session", served.Header.Get("Mcp-Session-Id"), "")
	wantProblem(t, api.ReadProblem(postMCP(t, "", mcpListTools)), api.CodeUnauthorized, "Bearer KEY")
	wantProblem(t, api.ReadProblem(postMCP(t, "", mcpListTools, header, "Bearer yurt_0")), api.CodeUnauthorized, "unknown")
	wantProblem(t, api.ReadProblem(postMCP(t, "", mcpListTools, header, key, "Origin", access.URL)), api.CodeForbidden, "Origin")
	wantProblem(t, api.ReadProblem(postMCP(t, "?denny=a.test", mcpListTools, header, key)), api.CodeInvalidRequest, "denny")
	wantProblem(t, api.ReadProblem(postMCP(t, "?deny=a;b", mcpListTools, header, key)), api.CodeInvalidRequest, "malformed")
	wantProblem(t, api.ReadProblem(postMCP(t, "", " ["+mcpListTools+"]", header, key)), api.CodeInvalidRequest, "batch")
	wantProblem(t, api.ReadProblem(visit(t, http.MethodGet, access.URL+"/mcp", nil, header, key)), api.CodeMethodNotAllowed, "POST")
	// With no stated length, so that it is read up to the limit.
	large := struct{ *strings.Reader }{strings.NewReader(strings.Repeat(" ", 8<<20+1))}
	wantProblem(t, api.ReadProblem(visit(t, http.MethodPost, access.URL+"/mcp", large, header, key)), api.CodeTooLarge, "8388608")

	Contains(t, "a bad key", outcomeOf(t, holding("", "yurt_0").yurt("mcp")).stderr, "unknown (unauthorized)")
	Contains(t, "no key", outcomeOf(t, holding("", "").yurt("mcp")).stderr, "YURT_API_KEY must be")
	Contains(t, "a bad policy", outcomeOf(t, yurt("mcp", "--ttl", "0")).stderr, "ttl is 0s")
	Equal(t, "a server whose input ends", outcomeOf(t, yurt("mcp")), outcome{})
}
