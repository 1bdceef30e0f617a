package edge

import (
	"context"
	"net/http"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// farewell is how long a request whose key has ended has, to tell its caller so.
const farewell = time.Second

// keyEnded is why a request's key no longer works, if that is what ended it.
func keyEnded(ctx context.Context) error {
	if cause := context.Cause(ctx); api.CodeOf(cause) == api.CodeUnauthorized {
		return cause
	}
	return nil
}

// CutOffWithKey breaks the reads and writes of a request whose key has ended, since one
// that waits for its peer does not watch its context.
func CutOffWithKey(ctx context.Context, w http.ResponseWriter) (stop func()) {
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
