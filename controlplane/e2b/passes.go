package e2b

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

// routePass is route for those who hold something that a key has asked for, and not the key.
func (s *server) routePass(pattern string, admit func(*http.Request) (controlplane.Admission, error), handle func(context.Context, call) error, parameters ...string) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		admission, err := admit(r)
		if err != nil {
			s.refuse(w, r, err)
			return
		}
		defer admission.Done()
		defer edge.CutOffWithKey(admission.Context, w)()
		r = r.WithContext(admission.Context)
		if err = checkParameters(r, parameters); err == nil {
			err = handle(r.Context(), call{Request: r, w: w, caller: admission.Caller})
		}
		if err != nil {
			s.refuse(w, r, err)
		}
	})
}

// passBody is an upload of any length, which is given up if its sender falls silent.
type passBody struct{ call }

func (b passBody) Read(into []byte) (int, error) {
	control := http.NewResponseController(b.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	n, err := b.Body.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, invalid("nothing more of the body came for %v, so the upload was given up", bodyTimeout)
	} else if err != nil {
		// Left set, it would cancel the rest of the call.
		_ = control.SetReadDeadline(time.Time{})
	}
	return n, err
}
