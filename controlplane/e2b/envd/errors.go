package envd

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

// The SDKs know a sandbox that is gone from one that cannot be reached by "was not found".
// Without it they would probe /health, and so wake one that has just been paused.
const (
	endedPreface  = "a running sandbox was not found, since the sandbox was killed or reached its end of life: "
	pausedPreface = "a running sandbox was not found, since it is paused until you connect to it: "
)

// failure is a refusal in both of the forms that the SDKs read.
type failure struct {
	Status  int    `json:"code"`
	Message string `json:"message"`
	code    connect.Code
}

var rpcCodes = map[int]connect.Code{
	http.StatusBadRequest:          connect.CodeInvalidArgument,
	http.StatusUnauthorized:        connect.CodeUnauthenticated,
	http.StatusForbidden:           connect.CodePermissionDenied,
	http.StatusNotFound:            connect.CodeNotFound,
	http.StatusMethodNotAllowed:    connect.CodeUnimplemented,
	http.StatusTooManyRequests:     connect.CodeResourceExhausted,
	http.StatusInternalServerError: connect.CodeInternal,
	http.StatusServiceUnavailable:  connect.CodeUnavailable,
}

func translate(problem api.Problem) failure {
	f := failure{Status: problem.Status, Message: problem.Detail}
	switch problem.Code {
	case api.CodeSandboxNotFound, api.CodeSandboxNotRunning:
		return failure{http.StatusBadGateway, endedPreface + f.Message, connect.CodeUnavailable}
	case api.CodeSandboxPaused, api.CodeSandboxSuspended:
		return failure{http.StatusBadGateway, pausedPreface + f.Message, connect.CodeUnavailable}
	case api.CodeFileExists:
		return failure{f.Status, f.Message, connect.CodeAlreadyExists}
	case api.CodeUserNotFound:
		f.Status = http.StatusUnauthorized
	case api.CodeTooLarge, api.CodeWrongFileType, api.CodeCwdNotFound, api.CodeExecutableNotFound, api.CodeCommandStartFailed:
		f.Status = http.StatusBadRequest
	case api.CodeStdinClosed:
		f.Message = "the command's stdin is closed, or it was started without stdin"
	}
	if f.Status == http.StatusBadGateway {
		// The SDKs would take it for a sandbox that is gone.
		f.Status = http.StatusInternalServerError
	}
	if f.code = rpcCodes[f.Status]; f.code == 0 {
		f.code = connect.CodeFailedPrecondition
	}
	return f
}

func (s *server) explain(ctx context.Context, w http.ResponseWriter, err error) failure {
	problem := edge.Problem(ctx, w.Header(), s.log, err)
	if controlplane.EndedWithSandbox(&problem) {
		problem.Code = api.CodeSandboxNotFound
	}
	return translate(problem)
}

// rpcError leaves alone what is in Connect's terms already.
func (s *server) rpcError(ctx context.Context, c call, err error) error {
	if err == nil {
		return nil
	}
	// The connection's deadline may be the first to notice the call's.
	if deadline, limited := ctx.Deadline(); limited && !time.Now().Before(deadline) {
		return errTimedOut
	}
	if _, coded := errors.AsType[*connect.Error](err); coded && api.CodeOf(context.Cause(ctx)) == "" {
		return err
	}
	f := s.explain(ctx, c.w, err)
	if f.Status == http.StatusBadGateway && !c.answer.begun {
		// Connect has no way to that status.
		c.answer.instead = err
	}
	return connect.NewError(f.code, errors.New(f.Message))
}

var errTimedOut = connect.NewError(connect.CodeDeadlineExceeded, errors.New("the call's time limit has passed"))

func (s *server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	f := s.explain(r.Context(), w, err)
	if r.ContentLength < 0 {
		// Or the server would wait for the rest of a stream before it answered.
		w.Header().Set("Connection", "close")
	}
	isRPC := strings.HasPrefix(r.URL.Path, processService) || strings.HasPrefix(r.URL.Path, filesystemService)
	if isRPC && f.Status != http.StatusBadGateway {
		_ = rpcErrors.Write(w, r, connect.NewError(f.code, errors.New(f.Message)))
		return
	}
	edge.WriteJSON(w, f.Status, "application/json", f)
}
