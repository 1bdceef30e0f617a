package requestlog

import (
	"context"
	"log/slog"
	"regexp"
	"sync"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/requestid"
)

// unknown is the operation of a request that no route has matched.
const unknown = "unknown"

// entry is what has been learned of a request while it is served.
type entry struct {
	mu sync.Mutex
	facts
}

type facts struct {
	api, operation string
	routine        bool
	clientID       string
	project        int64
	keyID, sandbox string
	code           api.Code
}

type entryKey struct{}

// note does nothing outside a request.
func note(ctx context.Context, change func(*facts)) {
	if e, ok := ctx.Value(entryKey{}).(*entry); ok {
		e.mu.Lock()
		defer e.mu.Unlock()
		change(&e.facts)
	}
}

// NoteAPI names the API that serves a request, unless another has passed the request on.
func NoteAPI(ctx context.Context, name string) {
	note(ctx, func(f *facts) {
		if f.api == "" {
			f.api = name
		}
	})
}

// NoteOperation takes a route's name or pattern. That becomes a label, so it is never a caller's text.
func NoteOperation(ctx context.Context, name string) {
	if name != "" {
		note(ctx, func(f *facts) { f.operation = name })
	}
}

// NoteCaller says whose key the request has shown.
func NoteCaller(ctx context.Context, project int64, keyID string) {
	if keyID != "" {
		note(ctx, func(f *facts) { f.project, f.keyID = project, keyID })
	}
}

var sandboxID = regexp.MustCompile(`^s[a-z0-9]{20}$`)

// NoteSandbox ignores what is not an id, since a caller may have put anything in its place.
func NoteSandbox(ctx context.Context, id string) {
	if sandboxID.MatchString(id) {
		note(ctx, func(f *facts) { f.sandbox = id })
	}
}

// NoteRefusal gives the code of the problem that the request has ended in.
func NoteRefusal(ctx context.Context, code api.Code) { note(ctx, func(f *facts) { f.code = code }) }

// Routine marks a request that is repeated as often as a GET may be. Its calls must use the result.
func Routine(ctx context.Context) context.Context {
	note(ctx, func(f *facts) { f.routine = true })
	return requestid.With(ctx, requestid.Tag{ID: requestid.Of(ctx).ID, Routine: true})
}

// appendTo adds the facts that only some requests have.
func (f facts) appendTo(attrs []slog.Attr) []slog.Attr {
	if f.keyID != "" {
		attrs = append(attrs, slog.Int64("project_id", f.project), slog.String("key_id", f.keyID))
	}
	for _, attr := range [...][2]string{{"sandbox", f.sandbox}, {"code", string(f.code)}, {"client_request_id", f.clientID}} {
		if attr[1] != "" {
			attrs = append(attrs, slog.String(attr[0], attr[1]))
		}
	}
	return attrs
}
