package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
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

func (e *exchange) problem(ctx context.Context, err error) *Problem {
	problem := edge.Problem(ctx, e.w.Header(), e.log, err)
	if problem.Code == api.CodeUnauthorized {
		e.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	return &Problem{problem}
}

func writeProblem(ctx context.Context, err error) {
	e := exchangeOf(ctx)
	problem := e.problem(ctx, err)
	edge.WriteJSON(e.w, problem.Status, problemType, problem)
}
