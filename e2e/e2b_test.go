package e2e_test

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/e2b"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestE2BSandboxes(t *testing.T) {
	t.Parallel()
	t.Run(oldestPython, func(t *testing.T) { pytest(t, oldestPython, nil, "test_sandboxes.py") })
	t.Run(newestPython, func(t *testing.T) { pytest(t, newestPython, nil, "test_sandboxes.py") })
	t.Run("js", func(t *testing.T) { nodeTest(t, nil, "sandboxes.test.mjs") })
}

type sdkHandle struct {
	SandboxID, EnvdAccessToken, TrafficAccessToken, Domain string
}

func (h sdkHandle) url(port int) string {
	return fmt.Sprintf("http://%d-%s.%s/", port, h.SandboxID, h.Domain)
}

func (h holder) asSDK(t testing.TB, method, path, body string) *http.Response {
	t.Helper()
	return visit(t, method, access.URL+path, strings.NewReader(body), "X-API-KEY", h.Key)
}

func (h holder) createAsSDK(t testing.TB, body string) sdkHandle {
	t.Helper()
	handle := decode[sdkHandle](t, h.asSDK(t, http.MethodPost, "/v2/sandboxes", body), http.StatusCreated)
	t.Cleanup(func() { _ = h.DeleteSandbox(context.Background(), handle.SandboxID) })
	return handle
}

func TestE2BRoutesKeepTenantsApart(t *testing.T) {
	t.Parallel()
	admin, stranger := newProject(t, "e2b-owner", "main"), newProject(t, "e2b-stranger", "main")
	member, viewer := admin.key(t, api.RoleMember), admin.key(t, api.RoleViewer)
	handle := admin.createAsSDK(t, `{"templateID": "base", "network": {"allowPublicTraffic": false}}`)
	id := handle.SandboxID
	for _, route := range e2b.Routes() {
		method, path, _ := strings.Cut(regexp.MustCompile(`\{[^}]*\}`).ReplaceAllString(strings.ReplaceAll(route, "{id}", id), "name"), " ")
		want := func(who string, caller holder, status int) {
			Equal(t, route+" for "+who, caller.asSDK(t, method, path, "").StatusCode, status)
		}
		want("no key", holding("", ""), http.StatusUnauthorized)
		want("a traffic token", holding("", handle.TrafficAccessToken), http.StatusUnauthorized)
		if method != http.MethodGet || !strings.Contains(route, "{id}") {
			want("a sandbox's token", holding("", handle.EnvdAccessToken), http.StatusForbidden)
		}
		if method != http.MethodGet {
			want("a viewer", viewer, http.StatusForbidden)
		}
		if strings.Contains(route, "{id}") {
			want("another tenant", stranger, http.StatusNotFound)
		}
	}
	Equal(t, "another tenant's list", len(decode[[]any](t, stranger.asSDK(t, http.MethodGet, "/v2/sandboxes", ""), http.StatusOK)), 0)

	connect := func(caller holder) sdkHandle {
		return decode[sdkHandle](t, caller.asSDK(t, http.MethodPost, "/sandboxes/"+id+"/connect", ""), http.StatusOK)
	}
	Equal(t, "what the key's other spelling is handed", connect(holding("", api.E2BKey(admin.Key))), handle)
	members := connect(member)
	wantAccess := func(whose string, h sdkHandle, works bool) {
		digest := sha256.Sum256([]byte("/etc/hostname:read::" + h.EnvdAccessToken))
		signed := url.Values{"path": {"/etc/hostname"}, "signature": {"v1_" + base64.RawStdEncoding.EncodeToString(digest[:])}}
		Equal(t, whose+" signed URL works", visit(t, http.MethodGet, access.URL+"/files?"+signed.Encode(), nil).StatusCode == http.StatusOK, works)
		answer := visit(t, http.MethodGet, h.url(webPort), nil, "E2B-Traffic-Access-Token", h.TrafficAccessToken)
		Equal(t, whose+" traffic token works", answer.Header.Get(api.PortProblemHeader) == string(api.CodePortClosed), works)
	}
	wantAccess("a member's", members, true)
	Check(t, admin.RevokeKey(t.Context(), member.id))
	wantAccess("a revoked key's", members, false)
	wantAccess("another key's", handle, true)
}

func TestE2BPorts(t *testing.T) {
	t.Parallel()
	owner := holding("", access.E2BKey)
	serving := func(network string) sdkHandle {
		handle := owner.createAsSDK(t, `{"templateID": "base", "network": `+network+`}`)
		Must(client.WriteFile(t.Context(), handle.SandboxID, at("/servers.py"), "", strings.NewReader(guestServers)))(t)
		Equal(t, "the servers", sh(t, handle.SandboxID, "(python3 -S /servers.py "+agent.GuestIP+" &) | head -c 5"), "ready")
		return handle
	}
	public, private := serving(`{}`), serving(`{"allowPublicTraffic": false, "maskRequestHost": "app.example.com:${PORT}"}`)
	const traffic = "E2B-Traffic-Access-Token"

	Contains(t, "the audit log", fmt.Sprint(Must(client.Audit(t.Context(), api.AuditFilter{Sandbox: public.SandboxID}))(t).Items), "all, as public")
	seen := page(t, public.url(webPort), "X-API-KEY", access.E2BKey)
	Contains(t, "the request", seen, fmt.Sprintf("Host: %d-%s.localhost", webPort, public.SandboxID))
	Equal(t, "the guest saw the key", strings.Contains(seen, access.E2BKey), false)
	wantTurnedAway(t, api.CodeForbidden, public.url(api.InterpreterPort))
	// Whoever is let in gets as far as the guest, where nothing listens.
	interpreter, token := public.url(api.InterpreterPort), public.TrafficAccessToken
	wantTurnedAway(t, api.CodeForbidden, interpreter+"execute", traffic, token)
	wantTurnedAway(t, api.CodeForbidden, interpreter+"contexts/../execute", traffic, token)
	wantTurnedAway(t, api.CodeForbidden, interpreter+"execute?yurt_token="+token)
	wantTurnedAway(t, api.CodePortClosed, interpreter+"contexts", traffic, token)
	wantTurnedAway(t, api.CodePortClosed, interpreter+"execute", traffic, token, "X-Access-Token", public.EnvdAccessToken)
	_, refusal := client.ExposePort(t.Context(), public.SandboxID, api.InterpreterPort, api.ExposePort{Public: true})
	wantProblem(t, refusal, api.CodeInvalidRequest, "cannot be public")

	wantTurnedAway(t, api.CodeForbidden, private.url(webPort))
	wantTurnedAway(t, api.CodeForbidden, private.url(webPort), traffic, public.TrafficAccessToken)
	wantTurnedAway(t, api.CodeForbidden, private.url(webPort), traffic, private.TrafficAccessToken+"0")
	seen = page(t, private.url(webPort), traffic, private.TrafficAccessToken)
	Contains(t, "the request", seen, "Host: app.example.com:8000\n")
	Equal(t, "the guest saw the token", strings.Contains(seen, private.TrafficAccessToken), false)

	route := []string{"E2b-Sandbox-Id", private.SandboxID, "E2b-Sandbox-Port", "8000"}
	wantTurnedAway(t, api.CodeForbidden, access.URL, route...)
	answer := visit(t, http.MethodPost, access.URL+"/verbatim", strings.NewReader("HTTP/1.1 200 OK\r\nSet-Cookie: a=b\r\nContent-Length: 0\r\n\r\n"),
		append(route, "X-Access-Token", private.EnvdAccessToken)...)
	Equal(t, "the answer by headers", answer.StatusCode, http.StatusOK)
	Equal(t, "its cookie", answer.Header.Get("Set-Cookie"), "")
	Contains(t, "its policy", answer.Header.Get("Content-Security-Policy"), "sandbox")

	Must(client.ExposePort(t.Context(), public.SandboxID, webPort, api.ExposePort{}))(t)
	wantTurnedAway(t, api.CodeUnauthorized, public.url(webPort))

	Must(client.PauseSandbox(t.Context(), private.SandboxID))(t)
	Equal(t, "a paused sandbox's port", visit(t, http.MethodGet, private.url(webPort), nil, traffic, private.TrafficAccessToken).StatusCode, http.StatusBadGateway)
	Must(client.UpdateSandbox(t.Context(), private.SandboxID, api.UpdateSandbox{TTLSeconds: new(0), OnExpiry: api.ExpiryDelete}))(t)
	decode[sdkHandle](t, owner.asSDK(t, http.MethodPost, "/sandboxes/"+private.SandboxID+"/connect", ""), http.StatusCreated)
	Equal(t, "the end that a connect gives one with the REST API's defaults", Must(client.Sandbox(t.Context(), private.SandboxID))(t).ExpiresAt, nil)
	Check(t, client.DeleteSandbox(t.Context(), public.SandboxID))
	Equal(t, "a deleted one's", decode[struct{ SandboxID string }](t, visit(t, http.MethodGet, public.url(webPort), nil), http.StatusBadGateway).SandboxID, public.SandboxID)
}
