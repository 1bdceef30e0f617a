package rest

import (
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

// admit guards every operation, before its body is read. A path's {id} is always a sandbox.
func (s *server) admit(ctx huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(ctx)
	key := keyOf(r)
	if key == "" {
		writeProblem(ctx.Context(), api.Problemf(api.CodeUnauthorized, "send an API key as `Authorization: Bearer KEY`"))
		return
	}
	admission, err := s.service.Admit(ctx.Context(), key, controlplane.Action(ctx.Operation().OperationID), r.PathValue("id"))
	if err == nil {
		defer admission.Done()
		err = checkEnvelope(r, ctx.Operation())
	}
	if err != nil {
		writeProblem(ctx.Context(), err)
		return
	}
	defer edge.CutOffWithKey(admission.Context, w)()
	exchangeOf(ctx.Context()).caller = admission.Caller
	// Bodies are JSON whatever they are called, since curl -d calls them a form.
	r.Header.Set("Content-Type", "application/json")
	next(huma.WithContext(ctx, admission.Context))
}

func checkEnvelope(r *http.Request, op *huma.Operation) error {
	if r.ContentLength >= op.MaxBodyBytes {
		return api.Problemf(api.CodeTooLarge, "the body is %d bytes, over the limit of %d", r.ContentLength, op.MaxBodyBytes-1)
	}
	return edge.CheckQuery(r)
}
