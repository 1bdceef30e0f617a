// Package rest serves the control plane as REST and server-sent events.
package rest

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
	"github.com/yurt-sandbox/yurt/internal/monitor"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
	"github.com/yurt-sandbox/yurt/internal/version"
)

const (
	prefix       = "/api/v1"
	maxBodyBytes = 8 << 20
	bodyTimeout  = time.Minute
)

type server struct {
	service *controlplane.Service
	log     *slog.Logger
	mux     *http.ServeMux
	api     huma.API
}

// exchange is what one request's handlers share.
type exchange struct {
	w      http.ResponseWriter
	log    *slog.Logger
	caller controlplane.Caller
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

var strictFormat = huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: func(body []byte, into any) error {
	// Huma decodes twice: loosely to validate, and then into the handler's type.
	if err := json.Unmarshal(body, into); err != nil || reflect.TypeOf(into) != reflect.TypeFor[*any]() {
		return err
	}
	return strictjson.CheckUnique(body)
}}

// Handler serves the API, its OpenAPI document and /metrics.
func Handler(service *controlplane.Service, log *slog.Logger) http.Handler {
	config := huma.DefaultConfig("Yurt", version.Number)
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.RejectUnknownQueryParameters = true
	config.Servers = []*huma.Server{{URL: prefix}}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"key": {}}}
	config.Formats = map[string]huma.Format{"application/json": strictFormat, "json": strictFormat}
	registerRuleSchema(config.Components.Schemas)

	s := &server{service: service, log: log, mux: http.NewServeMux()}
	s.api = humago.NewWithPrefix(s.mux, prefix, config)
	s.api.UseMiddleware(noteOperation, s.admit)
	s.routeSandboxes()
	s.routeLifecycle()
	s.routeSnapshots()
	s.routeVolumes()
	s.routeTemplates()
	s.routeBuilds()
	s.routeUsage()
	s.routeFeed()
	s.routePools()
	s.routeHosts()
	s.routeCommands()
	s.routeTerminals()
	s.routeFiles()
	s.routePorts()
	s.routeEgress()
	s.routeCredentials()
	s.routeOrganisations()
	s.routeProjects()
	s.routeKeys()
	s.routeTokens()

	document, err := json.Marshal(s.api.OpenAPI())
	if err != nil {
		panic(err)
	}
	s.mux.HandleFunc("GET "+prefix+"/openapi.json", func(w http.ResponseWriter, r *http.Request) {
		requestlog.NoteOperation(r.Context(), "getOpenAPI")
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(document)
	})
	s.mux.HandleFunc("GET "+monitor.MetricsPath, s.serveMetrics)
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	edge.Begin(w)
	requestlog.NoteAPI(r.Context(), "rest")
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, &exchange{w: w, log: s.log}))
	if _, pattern := s.mux.Handler(r); pattern == "" {
		writeProblem(r.Context(), s.noRoute(w, r))
		return
	}
	s.mux.ServeHTTP(w, r)
}

func (s *server) noRoute(w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return api.Problemf(api.CodeNotFound, "there is no route %.200q; %s/openapi.json lists them", r.URL.Path, prefix)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return api.Problemf(api.CodeMethodNotAllowed, "this route takes %s", strings.Join(allowed, ", "))
}

// route registers an operation whose errors become problem documents. Its id is the
// controlplane.Action that decides who may call it.
func route[In, Out any](s *server, op huma.Operation, handle func(context.Context, controlplane.Caller, *In) (*Out, error)) {
	if op.MaxBodyBytes == 0 {
		op.MaxBodyBytes = maxBodyBytes
	}
	// Huma refuses a body of exactly its limit.
	op.MaxBodyBytes++
	op.BodyReadTimeout = bodyTimeout
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*Out, error) {
		e := exchangeOf(ctx)
		// Left set, the body's deadline would cancel a long call that had no body.
		_ = http.NewResponseController(e.w).SetReadDeadline(time.Time{})
		out, err := handle(ctx, e.caller, in)
		if err != nil {
			return nil, e.problem(ctx, err)
		}
		if made, ok := any(out).(*lifecycleOutput); ok && made != nil {
			requestlog.NoteSandbox(ctx, made.Body.ID)
		}
		return out, nil
	})
}

func schemaOf[T any](s *server) *huma.Schema {
	return s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

// body is a response that has only a body.
type body[T any] struct{ Body T }

func reply[T any](value T, err error) (*body[T], error) { return &body[T]{value}, err }

func wholeList[T any](items []T, err error) (*body[api.Page[T]], error) {
	return reply(api.Page[T]{Items: items}, err)
}
