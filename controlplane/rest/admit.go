package rest

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

// farewell is how long a request whose key has ended has, to tell its caller so.
const farewell = time.Second

// admit guards every operation, before its body is read. A path's {id} is always a sandbox.
func (s *server) admit(ctx huma.Context, next func(huma.Context)) {
	key := bearer(ctx.Header("Authorization"))
	if key == "" {
		writeProblem(ctx.Context(), api.Problemf(api.CodeUnauthorized, "send an API key as `Authorization: Bearer KEY`"))
		return
	}
	r, w := humago.Unwrap(ctx)
	admission, err := s.service.Admit(ctx.Context(), key, controlplane.Action(ctx.Operation().OperationID), r.PathValue("id"))
	if err == nil {
		defer admission.Done()
		err = checkEnvelope(r, ctx.Operation())
	}
	if err != nil {
		writeProblem(ctx.Context(), err)
		return
	}
	defer cutOffWithKey(admission.Context, w)()
	exchangeOf(ctx.Context()).caller = admission.Caller
	// Bodies are JSON whatever they are called, since curl -d calls them a form.
	r.Header.Set("Content-Type", "application/json")
	next(huma.WithContext(ctx, admission.Context))
}

func bearer(authorization string) string {
	if scheme, key, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(key)
	}
	return ""
}

func checkEnvelope(r *http.Request, op *huma.Operation) error {
	if r.ContentLength >= op.MaxBodyBytes {
		return api.Problemf(api.CodeTooLarge, "the body is %d bytes, over the limit of %d", r.ContentLength, op.MaxBodyBytes-1)
	}
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		// Go would drop the parameter, and a filter or a scope with it.
		return api.Problemf(api.CodeInvalidRequest, "the query string is malformed; escape %% as %%25 and ; as %%3B")
	}
	return nil
}

// keyEnded is why a request's key no longer works, if that is what ended it.
func keyEnded(ctx context.Context) error {
	if cause := context.Cause(ctx); api.CodeOf(cause) == api.CodeUnauthorized {
		return cause
	}
	return nil
}

// cutOffWithKey breaks the reads and writes of a request whose key has ended, since one
// that waits for its peer does not watch its context.
func cutOffWithKey(ctx context.Context, w http.ResponseWriter) (stop func()) {
	served, stopped := make(chan struct{}), make(chan struct{})
	control, cut := http.NewResponseController(w), false
	breakOff := func() { _, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now()) }
	unwatch := context.AfterFunc(ctx, func() {
		defer close(stopped)
		// Again and again, since a transfer that moves sets its own deadlines anew.
		for keyEnded(ctx) != nil {
			select {
			case <-served:
				return
			case <-time.After(farewell):
				cut = true
				breakOff()
			}
		}
	})
	return func() {
		if close(served); !unwatch() {
			<-stopped
		}
		if cut {
			// Or the server would wait for the rest of the body, and then use the connection again.
			breakOff()
			panic(http.ErrAbortHandler)
		}
	}
}
