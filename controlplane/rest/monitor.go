package rest

import (
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/monitor"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

const readMetrics = "readMetrics"

// noteOperation tells the log what a request is for, whether or not it is then admitted.
func noteOperation(ctx huma.Context, next func(huma.Context)) {
	r, _ := humago.Unwrap(ctx)
	operation := ctx.Operation().OperationID
	requestlog.NoteOperation(ctx.Context(), operation)
	requestlog.NoteSandbox(ctx.Context(), r.PathValue("id"))
	if operation == "writeStdin" || operation == "resizeTerminal" {
		ctx = huma.WithContext(ctx, requestlog.Routine(ctx.Context()))
	}
	next(ctx)
}

// serveMetrics needs a key, since this address is public.
func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	requestlog.NoteOperation(r.Context(), readMetrics)
	key := edge.Bearer(r.Header)
	if key == "" {
		writeProblem(r.Context(), api.Problemf(api.CodeUnauthorized,
			"send an operator's key as `Authorization: Bearer KEY`, or scrape %s at the service's --metrics-listen, which needs none; `yurt status` lists a local stack's", monitor.MetricsPath))
		return
	}
	admission, err := s.service.Admit(r.Context(), key, readMetrics, "")
	if err != nil {
		writeProblem(r.Context(), err)
		return
	}
	defer admission.Done()
	metrics.Control.Handler().ServeHTTP(w, r)
}
