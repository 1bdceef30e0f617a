package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// scripted injects faults: it answers each request with the next handler.
func scripted(t *testing.T, handlers ...http.HandlerFunc) *api.Client {
	script := make(chan http.HandlerFunc, len(handlers))
	for _, handler := range handlers {
		script <- handler
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case next := <-script:
			next(w, r)
		default:
			t.Errorf("an extra request: %s %s", r.Method, r.URL)
			w.WriteHeader(http.StatusTeapot)
		}
	}))
	t.Cleanup(func() { server.Close(); Equal(t, "the requests never made", len(script), 0) })
	return &api.Client{URL: server.URL + "/", Key: "key\n"}
}

func refuse(code api.Code) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		problem := api.Problemf(code, "refused")
		w.WriteHeader(problem.Status)
		_ = json.NewEncoder(w).Encode(problem)
	}
}

func TestALostAnswerIsAskedForAgainUnderTheSameKey(t *testing.T) {
	keys := make(chan string, 4)
	noting := func(next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { keys <- r.Header.Get("Idempotency-Key"); next(w, r) }
	}
	client := scripted(t,
		noting(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
		noting(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", http.StatusBadGateway) }),
		noting(refuse(api.CodeUnavailable)),
		noting(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"id": "s1"}`) }),
	)
	Equal(t, "the id", Must(client.CreateSandbox(t.Context(), api.CreateSandbox{}))(t).ID, "s1")
	first := <-keys
	for range 3 {
		Equal(t, "whether the key is set and the same", first != "" && <-keys == first, true)
	}
}

func TestARefusalIsNotRetried(t *testing.T) {
	_, err := scripted(t, refuse(api.CodeNoCapacity)).CreateSandbox(t.Context(), api.CreateSandbox{})
	Equal(t, "the code", api.CodeOf(err), api.CodeNoCapacity)
}

func TestABrokenStreamResumesAfterItsLastWholeEvent(t *testing.T) {
	resumes := func(from, events string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			Equal(t, "the request", r.Method+" "+r.URL.Path+" "+r.Header.Get("Last-Event-ID"), "GET /api/v1/sandboxes/s1/commands/c1/events "+from)
			fmt.Fprint(w, events)
		}
	}
	client := scripted(t,
		func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "event: start\ndata: {\"id\":\"c1\"}\n\nid: 1\nevent: stdout\ndata: {\"text\":\"a\"}\n\nid: 2\nevent: stdout\ndata: {\"te")
		},
		resumes("1", ": keepalive\n\nid: 2\nevent: stdout\ndata: {\"base64\":\"/w==\"}\n\nevent: error\ndata: {\"code\":\"unavailable\"}\n\n"),
		resumes("2", "event: novel\ndata: 1\n\nid: 9\nevent: gap\ndata: {\"lost_bytes\":7}\n\nevent: exit\ndata: {\"id\":\"c1\",\"exit_code\":3}\n\n"),
	)
	var output strings.Builder
	ended := Must(client.Stream(t.Context(), "s1", api.RunCommand{}, api.Watcher{Stdout: &output, Gap: func(gap api.Gap) { fmt.Fprint(&output, gap) }}))(t)
	Equal(t, "the output", output.String(), "a\xff{7}")
	Equal(t, "the exit code", *ended.ExitCode, 3)
}
