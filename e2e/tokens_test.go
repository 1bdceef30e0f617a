package e2e_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// openCalls starts one of each kind of call that can last, and returns what waits for them all to be refused.
func openCalls(t *testing.T, h holder, sandbox, command string) (wantEnded func(cause string)) {
	t.Helper()
	base := "/sandboxes/" + sandbox
	streams := []*http.Response{h.request(t, http.MethodGet, base+"/commands/"+command+"/events", ""), h.request(t, http.MethodGet, base+"/files/watch?path=/srv", "")}
	socket, _, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(h.URL, "http")+"/api/v1"+base+"/commands/"+command+"/socket", http.Header{"Authorization": {"Bearer " + h.Key}})
	Check(t, err)
	upload := Must(net.Dial("tcp", strings.TrimPrefix(h.URL, "http://")))(t)
	t.Cleanup(func() { _, _ = socket.Close(), upload.Close() })
	Must(fmt.Fprintf(upload, "PUT /api/v1%s/files?path=/stalled HTTP/1.1\r\nHost: yurt\r\nAuthorization: Bearer %s\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n", base, h.Key))(t)
	answers := bufio.NewReader(upload)
	Equal(t, "the upload's first answer", Must(http.ReadResponse(answers, nil))(t).StatusCode, http.StatusContinue)
	return func(cause string) {
		t.Helper()
		const limit = 15 * time.Second
		began := time.Now()
		Check(t, errors.Join(socket.SetReadDeadline(began.Add(limit)), upload.SetReadDeadline(began.Add(limit))))
		var last api.SocketMessage
		for last.Problem == nil {
			Check(t, socket.ReadJSON(&last))
		}
		wantProblem(t, last.Problem, api.CodeUnauthorized, cause)
		for _, stream := range streams {
			_, data, _ := strings.Cut(string(Must(io.ReadAll(stream.Body))(t)), "event: error\ndata: ")
			Check(t, json.Unmarshal([]byte(data), last.Problem))
			wantProblem(t, last.Problem, api.CodeUnauthorized, cause)
		}
		// It sends nothing, and would otherwise be given a minute.
		_, _ = io.Copy(io.Discard, answers)
		if took := time.Since(began); took >= limit {
			t.Errorf("the calls took %v to end", took)
		}
		_, err := h.WhoAmI(t.Context())
		wantProblem(t, err, api.CodeUnauthorized, cause)
	}
}

func TestASandboxsToken(t *testing.T) {
	ctx, admin := t.Context(), newProject(t, "agents", "one")
	sandbox := admin.sandbox(t, api.CreateSandbox{})
	token := holding("", outputOf(t, admin.yurt("token", "create", sandbox, "--name", "agent")))
	Equal(t, "what it runs", outputOf(t, token.yurt("exec", sandbox, "--", "hostname")), sandbox)

	t.Run("has idempotency keys of its own", func(t *testing.T) {
		run := func(h holder, cmd string) string {
			return decode[api.CommandResult](t, h.request(t, http.MethodPost, "/sandboxes/"+sandbox+"/commands", `{"argv": ["`+cmd+`"]}`, "Idempotency-Key", "shared"), http.StatusOK).ID
		}
		projects, own := run(admin, "true"), run(token, "true")
		Equal(t, "whether it was given the project's command", own == projects, false)
		Equal(t, "its repeat", run(token, "true"), own)
		Equal(t, "the project's repeat", run(admin, "true"), projects)
		run(admin.token(t, sandbox, api.CreateToken{}), "false")
	})

	t.Run("loses its open calls when it, or its key, is revoked or expires", func(t *testing.T) {
		command := Must(token.Run(ctx, sandbox, api.RunCommand{Argv: []string{"sleep", "7000"}, Background: true}))(t).ID
		maker := admin.key(t, api.RoleMember)
		revoked, orphan := admin.token(t, sandbox, api.CreateToken{}), maker.token(t, sandbox, api.CreateToken{})
		ends := map[string]func(string){
			"has been revoked": openCalls(t, revoked, sandbox, command), "revoked": openCalls(t, maker, sandbox, command),
			"with the key that made it": openCalls(t, orphan, sandbox, command),
			"has expired":               openCalls(t, admin.token(t, sandbox, api.CreateToken{TTLSeconds: 3}), sandbox, command),
		}
		spared := token.request(t, http.MethodGet, "/sandboxes/"+sandbox+"/commands/"+command+"/events", "")
		outputOf(t, admin.yurt("token", "revoke", sandbox, revoked.id))
		// In the database, as another replica would.
		outputOf(t, yurt("key", "revoke", maker.id))
		for cause, wantEnded := range ends {
			wantEnded(cause)
		}
		Check(t, token.Signal(ctx, sandbox, command, "SIGKILL"))
		Contains(t, "another token's stream", string(Must(io.ReadAll(spared.Body))(t)), "event: exit")
		Equal(t, "the tokens that are left", len(Must(admin.Tokens(ctx, sandbox))(t)), 2)
	})

	t.Run("can have a rate of its own", func(t *testing.T) {
		slow := admin.token(t, sandbox, api.CreateToken{RequestsPerMinute: new(int64(1))})
		Must(slow.WhoAmI(ctx))(t)
		refused := slow.request(t, http.MethodGet, "/whoami", "")
		wantProblem(t, new(decode[api.Problem](t, refused, http.StatusTooManyRequests)), api.CodeRateLimited, "the token is over its limit of 1")
		if wait := Must(time.ParseDuration(refused.Header.Get("Retry-After") + "s"))(t); wait < 30*time.Second || wait > time.Minute {
			t.Errorf("Retry-After is %v", wait)
		}
	})

	fork := Must(admin.ForkSandbox(ctx, sandbox, api.Fork{InheritCredentials: true}))(t)[0].ID
	_, err := token.Commands(ctx, fork)
	wantProblem(t, err, api.CodeSandboxNotFound, fork)
	Equal(t, "the fork's tokens", len(Must(admin.Tokens(ctx, fork))(t)), 0)
	Check(t, errors.Join(admin.DeleteSandbox(ctx, fork), admin.DeleteSandbox(ctx, sandbox)))
	_, err = token.Sandbox(ctx, sandbox)
	wantProblem(t, err, api.CodeUnauthorized, "ended with its sandbox")
	_, err = admin.CreateToken(ctx, sandbox, api.CreateToken{})
	wantProblem(t, err, api.CodeSandboxNotRunning, "deleted")
}
