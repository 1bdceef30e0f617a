package e2e_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// onOutput calls a function for each write.
type onOutput func([]byte)

func (f onOutput) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

func TestCommands(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{Env: map[string]string{"SHARED": "sandbox", "OVERRIDDEN": "sandbox"}}).ID
	run := func(t *testing.T, command api.RunCommand) api.CommandResult {
		t.Helper()
		return Must(client.Run(t.Context(), id, command))(t)
	}
	survivors := func(t *testing.T, pattern string) string {
		return sh(t, id, "pgrep -fc '^(setsid )?"+pattern+"' || true")
	}

	t.Run("take a folder, a user and variables", func(t *testing.T) {
		result := run(t, api.RunCommand{Cmd: "echo $PWD $(id -un) $SHARED $OVERRIDDEN; echo no > /dev/stderr; exit 3", Cwd: "/tmp", User: "user", Env: map[string]string{"OVERRIDDEN": "$(own)"}})
		Equal(t, "the result", fmt.Sprint(result.Stdout, result.Stderr, *result.ExitCode, result.Reason), "/tmp user sandbox $(own)\nno\n3exited")
		Equal(t, "the defaults", sh(t, id, "echo $PWD $UID"), "/root 0")
	})

	t.Run("pass argv on untouched", func(t *testing.T) {
		Equal(t, "the output", run(t, api.RunCommand{Argv: []string{"printf", "[%s]", "$HOME; *", "", "é\n"}}).Stdout, "[$HOME; *][][é\n]")
	})

	t.Run("return any bytes exactly", func(t *testing.T) {
		var data []byte
		for i := range 1024 {
			data = append(data, byte(i))
		}
		Equal(t, "the bytes", string(run(t, api.RunCommand{Argv: []string{"cat"}, StdinBase64: data}).StdoutBase64), string(data))
		text := strings.Repeat("€", 100_000)
		result := run(t, api.RunCommand{Argv: []string{"cat"}, Stdin: text})
		Equal(t, "whether the text is whole", result.Stdout == text && result.StdoutBase64 == nil, true)
	})

	t.Run("say when an answer is cut short", func(t *testing.T) {
		result := run(t, api.RunCommand{Cmd: "head -c 5M /dev/zero | tr '\\0' x; echo end >&2"})
		Equal(t, "the result", fmt.Sprint(len(result.Stdout), result.Truncated, " "+result.Stderr), fmt.Sprint(4<<20, true, " end\n"))
	})

	t.Run("return at once and leave a child running", func(t *testing.T) {
		result := run(t, api.RunCommand{Cmd: "sleep 7010 & (until [ -e /go ]; do echo chatter; sleep 0.1; done; touch /gone) & echo hi"})
		Contains(t, "the output", result.Stdout, "hi\n")
		sh(t, id, "touch /go; until [ -e /gone ]; do sleep 0.1; done")
		Equal(t, "the children", survivors(t, "sleep 7010"), "1")
		Equal(t, "the status of a kill", request(t, http.MethodDelete, "/sandboxes/"+id+"/commands/"+result.ID, "").StatusCode, http.StatusNoContent)
		sh(t, id, "while pgrep -f '^sleep 7010'; do :; done")
	})

	t.Run("lose their whole tree on a timeout", func(t *testing.T) {
		result := run(t, api.RunCommand{Cmd: "(setsid sleep 7020 &); trap '' TERM; echo begun; sleep 7021", TimeoutSeconds: 3})
		Equal(t, "the result", fmt.Sprint(result.Stdout, result.Reason), "begun\ntimeout")
		Equal(t, "the survivors", survivors(t, "sleep 702"), "0")
	})

	t.Run("take signals", func(t *testing.T) {
		for script, want := range map[string]string{
			"trap 'exit 9' TERM; echo ready; while :; do sleep 0.1; done": "9 exited ",
			"echo ready; exec sleep 7030":                                 "143 signal SIGTERM",
		} {
			command := background(t, id, api.RunCommand{Cmd: script})
			ended := Must(client.Attach(t.Context(), id, command, api.Watcher{Stdout: onOutput(func([]byte) {
				Check(t, client.Signal(t.Context(), id, command, "term"))
			})}))(t)
			Equal(t, script, fmt.Sprintf("%d %s %s", *ended.ExitCode, ended.Reason, ended.Signal), want)
		}
	})

	t.Run("report running out of memory", func(t *testing.T) {
		Equal(t, "the reason", run(t, api.RunCommand{Cmd: "python3 -c 'l = []\nwhile True: l.append(bytearray(b\"x\") * (16 << 20))'"}).Reason, api.ReasonOOM)
		Equal(t, "the reason for an ordinary kill", run(t, api.RunCommand{Cmd: "kill -9 $$"}).Reason, api.ReasonSignal)
	})

	t.Run("read input in the background, each write once", func(t *testing.T) {
		command := background(t, id, api.RunCommand{Argv: []string{"cat"}, Stdin: "one ", OpenStdin: true})
		Equal(t, "whether it runs", Must(client.Command(t.Context(), id, command))(t).Running, true)
		for range 2 {
			response := request(t, http.MethodPost, "/sandboxes/"+id+"/commands/"+command+"/stdin", "two ", "Idempotency-Key", command)
			Equal(t, "the status", response.StatusCode, http.StatusNoContent)
		}
		Check(t, client.WriteStdin(t.Context(), id, command, []byte("three"), false))
		Check(t, client.WriteStdin(t.Context(), id, command, nil, true))
		var output bytes.Buffer
		Must(client.Attach(t.Context(), id, command, api.Watcher{Stdout: &output}))(t)
		Equal(t, "the output", output.String(), "one two three")
		wantProblem(t, client.WriteStdin(t.Context(), id, command, []byte("late"), false), api.CodeStdinClosed, "closed")
	})

	t.Run("run many at once", func(t *testing.T) {
		// None can end until all have started.
		const many = 32
		sh(t, id, "mkdir /arrived")
		var group errgroup.Group
		for i := range many {
			group.Go(func() error {
				script := fmt.Sprintf(": > /arrived/%d; until set -- /arrived/*; [ $# = %d ]; do sleep 2; done; echo %d", i, many, i)
				result, err := client.Run(t.Context(), id, api.RunCommand{Cmd: script})
				if err == nil && result.Stdout != fmt.Sprintln(i) {
					err = fmt.Errorf("command %d gave %+v", i, result)
				}
				return err
			})
		}
		Check(t, group.Wait())
		if listed := len(Must(client.Commands(t.Context(), id))(t)); listed < many {
			t.Errorf("only %d commands are listed", listed)
		}
	})

	t.Run("run once for one idempotency key", func(t *testing.T) {
		post := func(body string) *http.Response {
			return request(t, http.MethodPost, "/sandboxes/"+id+"/commands", body, "Idempotency-Key", id)
		}
		for range 3 {
			Equal(t, "the output", decode[api.CommandResult](t, post(`{"cmd": "echo x >> /count; cat /count"}`), http.StatusOK).Stdout, "x\n")
		}
		Equal(t, "the file", sh(t, id, "cat /count"), "x")
		Equal(t, "the code for another body", decode[api.Problem](t, post(`{"cmd": "true"}`), http.StatusConflict).Code, api.CodeIdempotencyConflict)
	})

	t.Run("name what is missing", func(t *testing.T) {
		sh(t, id, "printf '#!/bin/missing' > /script; chmod +x /script")
		before := len(Must(client.Commands(t.Context(), id))(t))
		for _, test := range []struct {
			run   api.RunCommand
			code  api.Code
			cause string
		}{
			{api.RunCommand{Argv: []string{"pyhton"}}, api.CodeExecutableNotFound, `"pyhton"`},
			{api.RunCommand{Argv: []string{"./missing"}}, api.CodeExecutableNotFound, `"/root/missing"`},
			{api.RunCommand{Argv: []string{"/script"}}, api.CodeExecutableNotFound, "#!"},
			{api.RunCommand{Argv: []string{"/etc/hosts"}}, api.CodeCommandStartFailed, "permission denied"},
			{api.RunCommand{Cmd: "true", Cwd: "/no/where"}, api.CodeCwdNotFound, `"/no/where"`},
			{api.RunCommand{Cmd: "true", User: "nemo"}, api.CodeUserNotFound, `"nemo"`},
		} {
			_, err := client.Run(t.Context(), id, test.run)
			wantProblem(t, err, test.code, test.cause)
			_, err = client.Stream(t.Context(), id, test.run, api.Watcher{})
			wantProblem(t, err, test.code, test.cause)
		}
		Equal(t, "the commands listed", len(Must(client.Commands(t.Context(), id))(t)), before)
		_, err := client.Attach(t.Context(), id, "cnever", api.Watcher{})
		wantProblem(t, err, api.CodeCommandNotFound, "cnever")
	})
}
