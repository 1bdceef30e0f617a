package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/gorilla/websocket"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// screen is what a terminal has shown. next reads more of it.
type screen struct {
	shown string
	seen  int
	next  func() ([]byte, error)
}

// expect reads on to the pattern's next match.
func (s *screen) expect(t *testing.T, pattern string) {
	t.Helper()
	for {
		if match := regexp.MustCompile(pattern).FindStringIndex(s.shown[s.seen:]); match != nil {
			s.seen += match[1]
			return
		}
		more, err := s.next()
		if s.shown += string(more); err != nil {
			t.Fatalf("%v, with no %q in %q", err, pattern, s.shown[s.seen:])
		}
	}
}

func TestATerminalOverAWebSocket(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{}).ID
	shell := background(t, id, api.RunCommand{User: "user", Terminal: &api.TerminalSize{Rows: 30, Columns: 100}})
	path := "/sandboxes/" + id + "/commands/" + shell + "/socket"
	var conn *websocket.Conn
	var last api.SocketMessage
	s := &screen{next: func() ([]byte, error) {
		kind, data, err := conn.ReadMessage()
		if kind == websocket.TextMessage {
			return nil, json.Unmarshal(data, &last)
		}
		return data, err
	}}
	attach := func(key string) {
		conn, _, _ = websocket.DefaultDialer.Dial(fmt.Sprint("ws", access.URL[len("http"):], "/api/v1", path, "?offset=", len(s.shown)), http.Header{"Authorization": {"Bearer " + key}})
		if conn == nil {
			t.Fatal("the socket was refused")
		}
		Check(t, conn.SetReadDeadline(time.Now().Add(Patience)))
	}
	press := func(keys string) { Check(t, conn.WriteMessage(websocket.BinaryMessage, []byte(keys))) }
	untilClosed := func() api.SocketMessage {
		var err error
		for err == nil {
			var more []byte
			more, err = s.next()
			s.shown += string(more)
		}
		Equal(t, fmt.Sprint("whether ", err, " is a clean close"), websocket.IsCloseError(err, websocket.CloseNormalClosure), true)
		Check(t, conn.Close())
		return last
	}

	Contains(t, "the answer to a plain request", decode[api.Problem](t, request(t, http.MethodGet, path, ""), http.StatusBadRequest).Detail, "WebSocket")
	attach(access.APIKey)
	press("kept=yes; echo $USER $TERM $(stty size) $(shopt -q login_shell && echo login)\r")
	s.expect(t, "user xterm-256color 30 100 login")
	Check(t, conn.WriteJSON(map[string]any{"type": "resize", "rows": 50, "columns": 132}))
	press("stty size; sleep 0.5; echo while $((6*7)) away\r")
	s.expect(t, "50 132")
	Check(t, conn.Close())

	attach(access.APIKey)
	s.expect(t, "while 42 away")
	Equal(t, "how often it has shown the first line", strings.Count(s.shown, "30 100"), 1)
	suspend(t, id)
	press("echo $kept$kept\r")
	s.expect(t, "yesyes")
	Check(t, conn.WriteMessage(websocket.TextMessage, []byte("ls")))
	wantProblem(t, untilClosed().Problem, api.CodeInvalidRequest, "binary")

	var key struct{ ID, Key string }
	Check(t, json.Unmarshal([]byte(outputOf(t, yurt("key", "create", "socket", "--json"))), &key))
	attach(key.Key)
	outputOf(t, yurt("key", "revoke", key.ID))
	press("exit 1\r")
	wantProblem(t, untilClosed().Problem, api.CodeUnauthorized, "revoked")

	attach(access.APIKey)
	press("exit 7\r")
	Equal(t, "the exit code", *untilClosed().Command.ExitCode, 7)
	Equal(t, "a resize after the end", request(t, http.MethodPost, strings.Replace(path, "/socket", "/resize", 1), `{"rows": 1, "columns": 1}`).StatusCode, http.StatusNoContent)
}

// window runs a command in a terminal of the test's own.
type window struct {
	screen
	*os.File
	command *exec.Cmd
}

func openWindow(t *testing.T, command *exec.Cmd) *window {
	command.Env = append(command.Env, "TERM=xterm")
	blocking := Must(pty.StartWithSize(command, &pty.Winsize{Rows: 40, Cols: 90}))(t)
	w := &window{File: blocking, command: command}
	t.Cleanup(func() { _ = w.Close() })
	w.next = func() ([]byte, error) {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(w.Fd()), Events: unix.POLLIN}}, int(Patience.Milliseconds())); ready == 0 {
			return nil, os.ErrDeadlineExceeded
		}
		buffer := make([]byte, 4096)
		n, err := w.Read(buffer)
		return buffer[:n], err
	}
	return w
}

func (w *window) press(t *testing.T, keys string) { Must(w.WriteString(keys))(t) }

func (w *window) exitCode() int {
	_ = w.command.Wait()
	return w.command.ProcessState.ExitCode()
}

func TestTheShellBehavesLikeSSH(t *testing.T) {
	id := create(t, api.CreateSandbox{}).ID
	w := openWindow(t, yurt("shell", id))
	const prompt = `root@\w+:~# `
	w.expect(t, prompt)
	w.press(t, "kept=yes; stty size; sh -c 'echo sleep$((1+1)); exec sleep 7000'\r")
	w.expect(t, `40 90\s+sleep2`)
	w.press(t, "\x03")
	w.expect(t, prompt)
	w.press(t, "echo code $?\r")
	w.expect(t, "code 130")

	// As an editor does, it takes each key raw and redraws when the window changes.
	w.press(t, `bash -c 'trap "stty size" WINCH; stty raw -echo; echo raw$((1+1)); until read -rn1 -t 0.2 key; do :; done; stty sane; printf "key %q\n" $key'`+"\r")
	w.expect(t, "raw2")
	Check(t, pty.Setsize(w.File, &pty.Winsize{Rows: 20, Cols: 60}))
	w.expect(t, "20 60")
	w.press(t, "\x1b")
	w.expect(t, `key \$'\\E'`)
	w.expect(t, prompt)

	w.press(t, "\r~.")
	w.expect(t, "detached")
	Equal(t, "the exit code of a detach", w.exitCode(), 0)
	Equal(t, "whether its terminal echoes again", Must(unix.IoctlGetTermios(int(w.Fd()), unix.TCGETS))(t).Lflag&unix.ECHO != 0, true)

	w = openWindow(t, yurt("shell", id, "--attach", "last"))
	w.expect(t, "code 130")
	w.press(t, "\r~~ 2>&-; echo $kept$kept $? ; exit 3\r")
	w.expect(t, "yesyes 126")
	Equal(t, "the exit code", w.exitCode(), 3)

	piped := yurt("shell", id)
	piped.Stdin = strings.NewReader("test -t 0 || echo no terminal; exit 4\n")
	Equal(t, "what a pipe gets", outcomeOf(t, piped), outcome{stdout: "no terminal\n", code: 4})
}
