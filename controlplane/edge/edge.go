// Package edge is what every HTTP adapter over the control plane does alike: it names a
// request, finds its key, ends it with that key, and chooses what to say of a failure.
package edge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/requestid"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

// Begin starts an answer. It has the id that the log shows, or a new one if the request is not logged.
func Begin(w http.ResponseWriter) {
	if w.Header().Get(requestid.Header) == "" {
		w.Header().Set(requestid.Header, requestlog.NewID())
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

// Bearer is the key in an Authorization header, if there is one.
func Bearer(header http.Header) string {
	if scheme, key, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(key)
	}
	return ""
}

// CheckQuery refuses a query string from which Go would drop a parameter, and a filter or a scope with it.
func CheckQuery(r *http.Request) error {
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		return api.Problemf(api.CodeInvalidRequest, "the query string is malformed; escape %% as %%25 and ; as %%3B")
	}
	return nil
}

// Problem chooses the public wording of err, and sets the headers that go with it.
// Anything unforeseen goes to the log only.
func Problem(ctx context.Context, header http.Header, log *slog.Logger, err error) api.Problem {
	err = cmp.Or(keyEnded(ctx), err)
	known, ok := errors.AsType[*api.Problem](err)
	if !ok {
		known = api.Problemf(api.CodeInternal, "the control plane failed; its log has the cause under this request's id")
	}
	problem := *known
	problem.RequestID = header.Get(requestid.Header)
	requestlog.NoteRefusal(ctx, problem.Code)
	if problem.Status >= http.StatusInternalServerError && ctx.Err() == nil {
		log.Warn("a request failed", "request_id", problem.RequestID, "code", problem.Code, "error", err)
	}
	if problem.Retryable || problem.Status == http.StatusTooManyRequests {
		header.Set("Retry-After", strconv.Itoa(controlplane.RetryAfter(err)))
	}
	return problem
}

// WriteJSON sends a whole answer.
func WriteJSON(w http.ResponseWriter, status int, contentType string, value any) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
}
