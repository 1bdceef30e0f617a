package console_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/yurt-sandbox/yurt/controlplane/console"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func ask(method, path, tag string) *httptest.ResponseRecorder {
	others := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	request, answer := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", tag)
	console.Handler(others).ServeHTTP(answer, request)
	return answer
}

func TestThePageForbidsMarkupFromStringsAndFraming(t *testing.T) {
	policy := ask(http.MethodGet, "/", "").Header().Get("Content-Security-Policy")
	for _, directive := range []string{"default-src 'none'", "require-trusted-types-for 'script'", "frame-ancestors 'none'"} {
		Contains(t, "the policy", policy, directive)
	}
}

func TestAFileIsSentAgainOnlyIfItHasChanged(t *testing.T) {
	tag := ask(http.MethodGet, "/console/main.js", "").Header().Get("ETag")
	Equal(t, "the status of the same file", ask(http.MethodGet, "/console/main.js", tag).Code, http.StatusNotModified)
	Equal(t, "the status of another", ask(http.MethodGet, "/console/api.js", tag).Code, http.StatusOK)
}

func TestAllElseIsPassedOn(t *testing.T) {
	for _, path := range []string{"/console/", "/console/pages", "/console/absent.js", "/main.js", "/api/v1/sandboxes"} {
		Equal(t, "the status of "+path, ask(http.MethodGet, path, "").Code, http.StatusTeapot)
	}
	Equal(t, "the status of a POST", ask(http.MethodPost, "/", "").Code, http.StatusTeapot)
}
