// Package e2b serves the control plane in the form that E2B's SDKs expect.
package e2b

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/e2b/envd"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

type server struct {
	service  *controlplane.Service
	previews controlplane.PreviewDomain
	log      *slog.Logger
	mux      *http.ServeMux
	others   http.Handler
	// patterns are those of the routes that take an API key.
	patterns []string
}

// Handler serves E2B's routes, and passes the rest to others.
func Handler(service *controlplane.Service, previews controlplane.PreviewDomain, others http.Handler, log *slog.Logger) http.Handler {
	s := &server{service: service, previews: previews, log: log, mux: http.NewServeMux(), others: others}
	s.routeSandboxes()
	s.routeSnapshots()
	s.routeObservations()
	s.routeGuests()
	s.routeNetwork()
	s.routeSecrets()
	s.routeTemplates()
	s.routeVolumes()
	return s
}

func (s *server) routeGuests() {
	handler := envd.Handler(s.service, s.log)
	for _, pattern := range envd.Patterns {
		s.mux.Handle(pattern, handler)
	}
}

// Routes lists the patterns of the routes that take an API key.
func Routes() []string {
	return Handler(nil, controlplane.PreviewDomain{}, nil, nil).(*server).patterns
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, pattern := s.mux.Handler(r)
	if pattern == "" && !fromSDK(r) {
		s.others.ServeHTTP(w, r)
		return
	}
	if envd.IsRoutine(r.URL.Path) {
		r = r.WithContext(requestlog.Routine(r.Context()))
	}
	requestlog.NoteAPI(r.Context(), "e2b")
	defer requestlog.NoteRoute(r)
	if edge.Begin(w); pattern == "" {
		s.refuse(w, r, api.Problemf(api.CodeInvalidRequest, "Yurt does not support E2B's route %.16s %.200s", r.Method, r.URL.Path))
	} else if err := s.redeemSignature(r); err != nil {
		s.refuseSignature(w, r, err)
	} else {
		s.mux.ServeHTTP(w, r)
	}
}

const keyHeader = "X-Api-Key"

// fromSDK needs more than the header, which a gateway in front of Yurt may want for a key of its own.
func fromSDK(r *http.Request) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return r.Header.Get(keyHeader) != "" && !slices.Contains([]string{"api", "mcp", "metrics"}, first)
}

// call is a request that has been let in.
type call struct {
	*http.Request
	w      http.ResponseWriter
	caller controlplane.Caller
}

// route serves a pattern to those whose API key allows the action. A path's {id} is always
// a sandbox. A query parameter that is not listed is refused.
func (s *server) route(pattern string, action controlplane.Action, handle func(context.Context, call) error, parameters ...string) {
	s.patterns = append(s.patterns, pattern)
	s.routePass(pattern, func(r *http.Request) (controlplane.Admission, error) {
		key := r.Header.Get(keyHeader)
		if key == "" {
			key = edge.Bearer(r.Header)
		}
		if key == "" {
			return controlplane.Admission{}, api.Problemf(api.CodeUnauthorized, "send an API key as X-API-KEY; `yurt env` prints one as E2B_API_KEY")
		}
		return s.service.Admit(r.Context(), key, action, r.PathValue("id"))
	}, handle, parameters...)
}

// routePass is route for those who hold something that a key has asked for, which admit checks.
func (s *server) routePass(pattern string, admit func(*http.Request) (controlplane.Admission, error), handle func(context.Context, call) error, parameters ...string) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		admission, err := admit(r)
		if err != nil {
			s.refuse(w, r, err)
			return
		}
		defer admission.Done()
		defer edge.CutOffWithKey(admission.Context, w)()
		r = r.WithContext(admission.Context)
		if err = checkParameters(r, parameters); err == nil {
			err = handle(r.Context(), call{r, w, admission.Caller})
		}
		if err != nil {
			s.refuse(w, r, err)
		}
	})
}

func checkParameters(r *http.Request, known []string) error {
	for name := range r.URL.Query() {
		if !slices.Contains(known, name) {
			return unsupported("the query parameter "+name, "")
		}
	}
	return edge.CheckQuery(r)
}
