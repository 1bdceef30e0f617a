// Package requestlog gives each request an id, one line of the log and a place in the metrics.
// A line never has a path, a query string or a body, and no header but an id.
package requestlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api/requestid"
	"github.com/yurt-sandbox/yurt/internal/metrics"
)

// statusHungUp is nginx's, and keeps a caller's impatience from counting as a failure.
const statusHungUp = 499

// NewID names a request.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// Public records the requests of callers who are not trusted. Their own id is logged beside
// the request's, so that none can pass for another. A call that a request makes in process keeps its id.
func Public(service metrics.Service, log *slog.Logger, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tag := requestid.Tag{ID: requestid.Of(r.Context()).ID, Routine: r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions}
		if tag.ID == "" {
			tag.ID = NewID()
		}
		w.Header().Set(requestid.Header, tag.ID)
		known := facts{routine: tag.Routine, clientID: requestid.Read(r.Header).ID}
		note(r.Context(), func(outer *facts) { known.api = outer.api })
		record(service, log, known, next, w, r.WithContext(requestid.With(r.Context(), tag)))
	})
}

// Internal records the control plane's calls to a service, under the id of the request that each is for.
func Internal(api string, service metrics.Service, log *slog.Logger, routes *http.ServeMux) http.Handler {
	routed := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer NoteRoute(r)
		routes.ServeHTTP(w, r)
	})
	return Follow(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		record(service, log, facts{api: api, routine: requestid.Of(r.Context()).Routine}, routed, w, r)
	}))
}

// Follow records nothing, and only puts a call's id in its context.
func Follow(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(requestid.With(r.Context(), requestid.Read(r.Header))))
	})
}

// NoteRoute is for a request that a ServeMux has matched. A path's {id} is always a sandbox.
func NoteRoute(r *http.Request) {
	NoteOperation(r.Context(), r.Pattern)
	NoteSandbox(r.Context(), r.PathValue("id"))
}

func record(service metrics.Service, log *slog.Logger, known facts, next http.Handler, w http.ResponseWriter, r *http.Request) {
	began, a, returned := time.Now(), &answer{ResponseWriter: w}, false
	ctx := context.WithValue(r.Context(), entryKey{}, &entry{facts: known})
	defer func() {
		took, status := time.Since(began), cmp.Or(a.status, http.StatusOK)
		if a.status == 0 && !returned {
			status = http.StatusInternalServerError
		}
		if status >= http.StatusInternalServerError && ctx.Err() != nil {
			status = statusHungUp
		}
		note(ctx, func(f *facts) { known = *f })
		api, operation := cmp.Or(known.api, "other"), cmp.Or(known.operation, unknown)
		service.Requests.WithLabelValues(api, operation, strconv.Itoa(status)).Inc()
		service.RequestSeconds.WithLabelValues(api, operation).Observe(took.Seconds())

		level := slog.LevelInfo
		// The leader repeats its own calls, and says once that they fail.
		if requestid.Of(ctx).ID == "" || known.routine && status < http.StatusBadRequest && known.code == "" {
			level = slog.LevelDebug
		}
		if log.Enabled(ctx, level) {
			log.LogAttrs(ctx, level, "request", known.appendTo([]slog.Attr{
				slog.String("api", api), slog.String("operation", operation), slog.Int("status", status),
				slog.Float64("duration_ms", float64(took.Microseconds())/1000),
			})...)
		}
	}()
	next.ServeHTTP(a, r.WithContext(ctx))
	returned = true
}
