package preview

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// With these, E2B's SDKs reach a port through the API's host name, and need no wildcard DNS.
const (
	sandboxHeader      = "E2b-Sandbox-Id"
	portHeader         = "E2b-Sandbox-Port"
	accessTokenHeader  = "X-Access-Token"
	trafficTokenHeader = "E2b-Traffic-Access-Token"
	// agentPort is answered by the control plane itself.
	agentPort = "49983"
)

var sandboxID = regexp.MustCompile(`^s[a-z0-9]{20}$`)

func routedByHeader(r *http.Request) bool {
	port := r.Header.Get(portHeader)
	return port != "" && port != agentPort
}

func (s *server) serveRouted(w http.ResponseWriter, r *http.Request) error {
	sandbox := r.Header.Get(sandboxHeader)
	number, err := strconv.ParseUint(r.Header.Get(portHeader), 10, 16)
	if err != nil || !sandboxID.MatchString(sandbox) {
		return api.Problemf(api.CodeInvalidRequest, "%s must be a sandbox's id, and %s a port's number", sandboxHeader, portHeader)
	}
	return s.serve(w, r, store.PortRef{Sandbox: sandbox, Number: int(number)}, true)
}

var contextsPath = regexp.MustCompile(`^/contexts(/[^/]+(/restart)?)?$`)

func visitorOf(r *http.Request, port store.PortRef, shown credentials) controlplane.Visitor {
	visitor := controlplane.Visitor{Port: port, Token: shown.token}
	if port.Number != api.InterpreterPort {
		return visitor
	}
	// To run a cell the SDKs send both tokens.
	if token := r.Header.Get(accessTokenHeader); store.IsToken(token) && !shown.link {
		visitor.Token = token
	}
	visitor.ForContexts = contextsPath.MatchString(r.URL.EscapedPath())
	return visitor
}

// makeInert readies a guest's answer to come from the API's origin. No browser can be led
// to such a URL, since it takes headers, but a cache could hand the answer to one.
func makeInert(header http.Header) {
	harmless := []string{"Content-Type", "Content-Length", "Content-Encoding", "Content-Range", "Connection", "Upgrade", "Sec-Websocket-Accept", "Sec-Websocket-Protocol", "Sec-Websocket-Extensions"}
	maps.DeleteFunc(header, func(name string, _ []string) bool { return !slices.Contains(harmless, name) })
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
}

var notRunning = map[api.Code]bool{api.CodeSandboxNotFound: true, api.CodeSandboxNotRunning: true, api.CodeSandboxPaused: true, api.CodeSandboxSuspended: true}

// gone is the refusal that E2B's SDKs know for a sandbox that does not run.
type gone struct{ sandbox string }

func (gone) Error() string { return "The sandbox was not found" }

func (g gone) answer(w http.ResponseWriter) {
	edge.Begin(w)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set(api.PortProblemHeader, string(api.CodeSandboxNotRunning))
	edge.WriteJSON(w, http.StatusBadGateway, "application/json", map[string]any{"code": http.StatusBadGateway, "message": g.Error(), "sandboxId": g.sandbox})
}
