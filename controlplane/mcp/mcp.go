// Package mcp serves the MCP tools at /mcp. A request carries its key and the operator's
// settings, and nothing is kept between requests, so any replica can serve any of them.
package mcp

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
	"github.com/yurt-sandbox/yurt/internal/mcptools"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

const (
	maxBodyBytes = 8 << 20
	// answerTimeout outlasts any tool, and closes the connection of a client that does not read.
	answerTimeout = 20 * time.Minute
)

type server struct {
	service *controlplane.Service
	rest    http.Handler
	log     *slog.Logger
}

// Handler serves /mcp, and passes the other paths to rest. The tools call rest too, with
// the request's key, so each is admitted, checked and audited as its route is.
func Handler(service *controlplane.Service, rest http.Handler, log *slog.Logger) http.Handler {
	return &server{service, rest, log}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/mcp" && r.URL.Path != "/mcp/" {
		s.rest.ServeHTTP(w, r)
		return
	}
	edge.Begin(w)
	requestlog.NoteAPI(r.Context(), "mcp")
	requestlog.NoteOperation(r.Context(), "message")
	if err := s.serve(w, r); err != nil {
		problem := edge.Problem(r.Context(), w.Header(), s.log, err)
		if problem.Code == api.CodeUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		edge.WriteJSON(w, problem.Status, "application/problem+json", problem)
	}
}

func (s *server) serve(w http.ResponseWriter, r *http.Request) error {
	key := edge.Bearer(r.Header)
	switch {
	// No page is a client. One that has rebound its own name to this address still sends an Origin.
	case r.Header["Origin"] != nil:
		return api.Problemf(api.CodeForbidden, "/mcp serves no web page, and so no request with an Origin header")
	case key == "":
		return api.Problemf(api.CodeUnauthorized, "send an API key or a sandbox's token as `Authorization: Bearer KEY`")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return api.Problemf(api.CodeMethodNotAllowed, "/mcp is streamable HTTP with no sessions, and takes only POST")
	}
	admission, err := s.service.Admit(r.Context(), key, "whoAmI", "")
	if err != nil {
		return err
	}
	defer admission.Done()
	defer edge.CutOffWithKey(admission.Context, w)()
	if err := edge.CheckQuery(r); err != nil {
		return err
	}
	tools, err := s.tools(admission, key, r)
	if err != nil {
		return api.Problemf(api.CodeInvalidRequest, "%v", err)
	}
	if err := readBody(w, r); err != nil {
		return err
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(answerTimeout))
	// The SDK's check of Host would refuse what a proxy on this machine passes on.
	options := &sdk.StreamableHTTPOptions{Stateless: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: maxBodyBytes}
	sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, options).ServeHTTP(w, r)
	return nil
}

func (s *server) tools(admission controlplane.Admission, key string, r *http.Request) (*sdk.Server, error) {
	settings, err := mcptools.ParseQuery(r.URL.Query())
	if err != nil {
		return nil, err
	}
	return mcptools.New(admission.Context, mcptools.Config{
		Settings: settings, Key: api.Key{ID: admission.Caller.KeyID, Sandbox: admission.Caller.Sandbox}, Log: s.log,
		Client: &api.Client{URL: "http://localhost", Key: key, HTTP: &http.Client{Transport: inProcess{requestlog.Public(metrics.Control, s.log, s.rest), s.log}}},
	})
}

// readBody checks the body, and leaves it to be read again.
func readBody(w http.ResponseWriter, r *http.Request) error {
	body, err := edge.WholeBody(w, r, maxBodyBytes)
	if err != nil {
		return err
	}
	// One batch could start tens of thousands of calls at once. MCP dropped them in 2025-06-18.
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		return api.Problemf(api.CodeInvalidRequest, "/mcp takes no JSON-RPC batch; send each message in a request of its own")
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}
