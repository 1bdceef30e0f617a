// Package envd serves what E2B's SDKs expect of the daemon on a sandbox's port 49983:
// commands, terminals and files. Here it is the control plane that answers, so a guest
// never sees a token.
package envd

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

const (
	// TokenHeader carries a sandbox's token, which alone says whose sandbox a request is for.
	TokenHeader   = "X-Access-Token"
	sandboxHeader = "E2b-Sandbox-Id"
)

// Patterns are what a mux must pass to the Handler.
var Patterns = []string{"/health", "/files", "/files/compose", "/envs", processService, filesystemService}

// routine are the calls that an SDK polls with, or makes at each keystroke.
var routine = []string{
	processService + "List", processService + "SendInput", processService + "Update",
	filesystemService + "Stat", filesystemService + "ListDir", filesystemService + "GetWatcherEvents",
}

// IsRoutine reports whether the success of a POST to path is as little news as that of a GET.
func IsRoutine(path string) bool { return slices.Contains(routine, path) }

type server struct {
	service *controlplane.Service
	log     *slog.Logger
	mux     *http.ServeMux
	routes  []string
}

// Handler serves the Patterns.
func Handler(service *controlplane.Service, log *slog.Logger) http.Handler {
	s := &server{service: service, log: log, mux: http.NewServeMux()}
	s.route("GET /health", "listCommands", s.health)
	s.route("GET /files", "readFile", s.download)
	s.route("POST /files", "writeFile", s.upload)
	s.routeProcesses()
	s.routeInput()
	s.routeFilesystem()
	s.routeWatches()
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.refuse(w, r, api.Problemf(api.CodeMethodNotAllowed, "Yurt does not support E2B's call %.16s %.200s", r.Method, r.URL.Path))
	})
	return s
}

// Routes lists what is served, each as a method and a path.
func Routes() []string { return Handler(nil, nil).(*server).routes }

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Any page may read the answer. That gives nothing away, since no cookie counts here.
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Expose-Headers", "*")
	if r.Method != http.MethodOptions {
		s.mux.ServeHTTP(w, r)
		return
	}
	// A wildcard would not cover Authorization.
	w.Header()["Access-Control-Allow-Headers"] = r.Header.Values("Access-Control-Request-Headers")
	w.Header().Set("Access-Control-Allow-Methods", "GET, POST")
	w.Header().Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
}

// call is a request that has been let in.
type call struct {
	*http.Request
	w       http.ResponseWriter
	caller  controlplane.Caller
	sandbox string
	user    string
	// answer is where Connect writes, if the call goes through that.
	answer *rpcAnswer
	// longInput is what splitInput has kept from the message, if anything.
	longInput io.Reader
}

// route serves a pattern to the holders of a sandbox's token.
func (s *server) route(pattern string, action controlplane.Action, handle func(context.Context, call) error) {
	s.routes = append(s.routes, pattern)
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		admission, err := s.admit(r, action)
		if err != nil {
			s.refuse(w, r, err)
			return
		}
		defer admission.Done()
		defer edge.CutOffWithKey(admission.Context, w)()
		r = r.WithContext(admission.Context)
		if err := handle(r.Context(), call{Request: r, w: w, caller: admission.Caller, sandbox: admission.Caller.Sandbox, user: userOf(r)}); err != nil {
			s.refuse(w, r, err)
		}
	})
}

func (s *server) admit(r *http.Request, action controlplane.Action) (controlplane.Admission, error) {
	token := r.Header.Get(TokenHeader)
	if token == "" {
		return controlplane.Admission{}, api.Problemf(api.CodeUnauthorized, "send the sandbox's token as %s, or use a signed URL", TokenHeader)
	}
	return s.service.AdmitByToken(r.Context(), token, action, r.Header.Get(sandboxHeader))
}

func userOf(r *http.Request) string {
	query := r.URL.Query()
	// A signature vouches for the query's user alone.
	if name, rest, _ := r.BasicAuth(); name != "" && !query.Has("signature") && !query.Has("username") {
		// The SDKs put a colon after whatever they are given, which may be USER:GROUP.
		if group, grouped := strings.CutSuffix(rest, ":"); grouped {
			return name + ":" + group
		}
		return name
	}
	if name := query.Get("username"); name != "" {
		return name
	}
	return agent.UsualUser
}

// place leaves an empty path empty, for the service to refuse.
func (c call) place(name string) api.Place { return api.Place{Path: fromHome(name), User: c.user} }

// placeOrStart takes an empty path for where commands start.
func (c call) placeOrStart(name string) api.Place {
	if name == "" {
		return api.Place{Path: ".", User: c.user}
	}
	return c.place(name)
}

// fromHome starts a relative path at the user's home, whatever the template's folder is.
func fromHome(name string) string {
	switch {
	case name == "":
		return ""
	case path.IsAbs(name):
		return path.Clean(name)
	case name == "~" || strings.HasPrefix(name, "~/"):
		name = "." + name[1:]
	}
	if name = path.Clean(name); name == "." {
		return "~/"
	}
	return "~/" + name
}

func (s *server) health(ctx context.Context, c call) error {
	err := s.service.Ping(ctx, c.caller, c.sandbox)
	if err == nil {
		c.w.Header().Set("Cache-Control", "no-store")
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func invalid(format string, args ...any) error {
	return api.Problemf(api.CodeInvalidRequest, format, args...)
}
