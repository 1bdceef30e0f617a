package requestlog_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/requestid"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

type line struct {
	Level, Msg, Operation string
	Status                int
	ID                    string `json:"request_id"`
	ClientID              string `json:"client_request_id"`
}

type lines chan line

func (l lines) Write(text []byte) (int, error) {
	var parsed line
	err := json.Unmarshal(text, &parsed)
	l <- parsed
	return len(text), err
}

func newLog() (*slog.Logger, lines) {
	written := make(lines, 8)
	return requestlog.NewLogger(written, &slog.HandlerOptions{Level: slog.LevelDebug}), written
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func TestALineHasTheStatusAndALevelThatSparesPolling(t *testing.T) {
	for name, c := range map[string]struct {
		method  string
		handler http.HandlerFunc
		level   string
		status  int
	}{
		"a read":                {http.MethodGet, func(http.ResponseWriter, *http.Request) {}, "DEBUG", 200},
		"a read that fails":     {http.MethodGet, status(404), "INFO", 404},
		"a change":              {http.MethodPost, status(201), "INFO", 201},
		"a poll that is a POST": {http.MethodPost, func(_ http.ResponseWriter, r *http.Request) { requestlog.Routine(r.Context()) }, "DEBUG", 200},
		"an interim answer":     {http.MethodPost, func(w http.ResponseWriter, r *http.Request) { status(103)(w, r); status(202)(w, r) }, "INFO", 202},
		"a panic":               {http.MethodPost, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "INFO", 500},
		"a stream that fails": {http.MethodGet, func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			requestlog.NoteRefusal(r.Context(), api.CodeUnavailable)
		}, "INFO", 200},
		"an upgrade": {http.MethodPost, func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := w.(http.Hijacker).Hijack(); err == nil {
				_ = conn.Close()
			}
		}, "INFO", 101},
	} {
		t.Run(name, func(t *testing.T) {
			log, written := newLog()
			server := httptest.NewServer(requestlog.Public(metrics.Control, log, c.handler))
			defer server.Close()
			if response, err := server.Client().Do(Must(http.NewRequest(c.method, server.URL, nil))(t)); err == nil {
				Check(t, response.Body.Close())
			}
			got := <-written
			Equal(t, "the line", got, line{Level: c.level, Msg: "request", Operation: "unknown", Status: c.status, ID: got.ID})
		})
	}
}

func TestACallerWhoHangsUpIsNoFailure(t *testing.T) {
	log, written := newLog()
	ctx, hangUp := context.WithCancel(t.Context())
	hangUp()
	requestlog.Public(metrics.Control, log, status(500)).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil))
	Equal(t, "the status", (<-written).Status, 499)
}

func TestACallersIdIsOnlyLoggedBesideOurs(t *testing.T) {
	longest := strings.Repeat("a", 128)
	for given, kept := range map[string]bool{"Root=1-5f.a/b+c:d_e": true, longest: true, longest + "a": false, "a b": false, `a"`: false, "é": false} {
		log, written := newLog()
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
		requestid.Tag{ID: given, Routine: true}.Write(r.Header)
		requestlog.Public(metrics.Control, log, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			log.With("a", 1).WarnContext(r.Context(), "meanwhile")
		})).ServeHTTP(w, r)
		warning, last, ours := <-written, <-written, w.Header().Get(requestid.Header)
		Equal(t, "our id's length", len(ours), 16)
		Equal(t, "the lines' ids", [2]string{warning.ID, last.ID}, [2]string{ours, ours})
		Equal(t, "the level, which a caller cannot lower", last.Level, "INFO")
		Equal(t, "the caller's id", last.ClientID, map[bool]string{true: given}[kept])
	}
}

func TestAServiceLogsACallAsItsRequestIsLogged(t *testing.T) {
	routes := http.NewServeMux()
	routes.Handle("POST /v1/{name}", status(200))
	for tag, level := range map[requestid.Tag]string{{ID: "a"}: "INFO", {ID: "a", Routine: true}: "DEBUG", {}: "DEBUG"} {
		log, written := newLog()
		r := httptest.NewRequest(http.MethodPost, "/v1/anything", nil)
		tag.Write(r.Header)
		requestlog.Internal("host", metrics.Host, log, routes).ServeHTTP(httptest.NewRecorder(), r)
		Equal(t, "the line", <-written, line{Level: level, Msg: "request", Operation: "POST /v1/{name}", Status: 200, ID: tag.ID})
	}
}
