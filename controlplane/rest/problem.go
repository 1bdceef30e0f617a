package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

const problemType = "application/problem+json"

// Problem is api.Problem in the form that huma can send.
type Problem struct{ api.Problem }

// GetStatus implements huma.StatusError.
func (p *Problem) GetStatus() int { return p.Status }

// ContentType implements huma.ContentTypeFilter.
func (*Problem) ContentType(string) string { return problemType }

// Huma makes its own errors, and their schema, through these two variables.
func init() {
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		return &Problem{*refusal(status, message, causes)}
	}
	huma.NewErrorWithContext = func(ctx huma.Context, status int, message string, causes ...error) huma.StatusError {
		return exchangeOf(ctx.Context()).problem(ctx.Context(), refusal(status, message, causes))
	}
}

// refusal names what was wrong with a request, and never echoes a value, which
// may be a secret.
func refusal(status int, message string, causes []error) *api.Problem {
	var details []string
	for _, cause := range causes[:min(len(causes), 5)] {
		if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
			details = append(details, fmt.Sprintf("%.200s: %.200s", strings.TrimPrefix(detail.Location, "body."), detail.Message))
		}
	}
	if len(details) > 0 {
		message = strings.ReplaceAll(strings.Join(details, "; "), "unexpected property", "unknown field")
	}
	if status == http.StatusRequestEntityTooLarge {
		return api.Problemf(api.CodeTooLarge, "%s", message)
	}
	return api.Problemf(api.CodeInvalidRequest, "%s", message)
}

// problem chooses the public wording of err. Anything unforeseen goes to the log only.
func (e *exchange) problem(ctx context.Context, err error) *Problem {
	err = cmp.Or(keyEnded(ctx), err)
	known, ok := errors.AsType[*api.Problem](err)
	if !ok {
		known = api.Problemf(api.CodeInternal, "the control plane failed; its log has the cause under this request's id")
	}
	if known.Status >= http.StatusInternalServerError && ctx.Err() == nil {
		e.log.Warn("a request failed", "request_id", e.id, "code", known.Code, "error", err)
	}
	if known.Retryable || known.Status == http.StatusTooManyRequests {
		e.w.Header().Set("Retry-After", strconv.Itoa(controlplane.RetryAfter(err)))
	}
	if known.Code == api.CodeUnauthorized {
		e.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	problem := &Problem{*known}
	problem.RequestID = e.id
	return problem
}

func writeProblem(ctx context.Context, err error) {
	e := exchangeOf(ctx)
	problem := e.problem(ctx, err)
	writeJSON(e.w, problem.Status, problemType, problem)
}

func writeJSON(w http.ResponseWriter, status int, contentType string, value any) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
}
