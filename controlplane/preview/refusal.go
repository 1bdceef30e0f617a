package preview

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

// fitForStrangers lists the codes whose details name no host, pool or reason of the tenant's.
var fitForStrangers = map[api.Code]bool{
	api.CodeInvalidRequest: true, api.CodeUnauthorized: true, api.CodeForbidden: true, api.CodeMethodNotAllowed: true, api.CodePortNotFound: true,
	api.CodePortClosed: true, api.CodeRateLimited: true, api.CodeGuestFault: true, api.CodeSandboxPaused: true, api.CodeSandboxSuspended: true,
}

// refuse answers a browser in plain text, and any other client with a problem document.
func (s *server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	if gone, ok := errors.AsType[gone](err); ok {
		gone.answer(w)
		return
	}
	problem := *api.Problemf(api.CodeInternal, "")
	if known, ok := errors.AsType[*api.Problem](err); ok {
		problem = *known
	}
	edge.Begin(w)
	problem.RequestID = w.Header().Get("X-Request-Id")
	if !fitForStrangers[problem.Code] {
		problem.Detail = "the sandbox cannot be reached; `yurt forward` tells its owner why"
		if problem.Status >= http.StatusInternalServerError && r.Context().Err() == nil {
			s.log.Warn("a port's request failed", "request_id", problem.RequestID, "host", r.Host, "code", problem.Code, "error", err)
		}
	}
	header := w.Header()
	header.Set(api.PortProblemHeader, string(problem.Code))
	header.Set("Cache-Control", "no-store")
	if problem.Retryable {
		header.Set("Retry-After", "1")
	}
	if navigates(r) {
		http.Error(w, fmt.Sprintf("Yurt: %s (%s)", problem.Detail, problem.Code), problem.Status)
		return
	}
	header.Set("Content-Type", "application/problem+json")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem)
}
