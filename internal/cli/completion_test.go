package cli

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const hostileText = "$(touch ran)`touch ran`;touch ran\x1b]0;seized\a\u009b\n:4\t'\"\\"

// hostileAPI has names that the real one would refuse, as a guest's files can.
func hostileAPI(r *http.Request) any {
	switch path := strings.TrimPrefix(r.URL.Path, "/api/v1"); {
	case path == "/sandboxes" && r.FormValue("cursor") == "":
		return api.Page[api.Sandbox]{NextCursor: new("more"), Items: []api.Sandbox{
			{ID: "awake1", State: api.StateRunning, Metadata: map[string]string{"a": hostileText}}, {ID: "awake2", State: api.StateRunning},
		}}
	case path == "/sandboxes":
		return api.Page[api.Sandbox]{Items: []api.Sandbox{{ID: "asleep", State: api.StateSuspended, Template: hostileText}}}
	case path == "/sandboxes/awake1":
		return api.Sandbox{State: api.StateRunning}
	case strings.HasPrefix(path, "/sandboxes/awake1/"):
		return api.Page[api.File]{Items: []api.File{{Name: hostileText}, {Name: "a" + hostileText}, {Name: "a b"}, {Name: "a*"}, {Name: "app", Type: api.TypeDirectory}}}
	}
	return api.Page[api.Volume]{Items: []api.Volume{{Name: "--json"}, {Name: "_activeHelp_ x"}, {Name: "work"}, {Name: "work\n"}, {Name: "~root"}}}
}

func (a *account) complete(line string) string {
	stdout, _, code := a.yurt(strings.Split(cobra.ShellCompNoDescRequestCmd+" "+line, " ")...)
	Equal(a, "the exit code for "+line, code, 0)
	return strings.Join(strings.Fields(stdout), " ")
}

func TestEveryArgumentHasACompleter(t *testing.T) {
	known := map[string]bool{}
	walk(newRoot(), func(command *cobra.Command) {
		path := pathOf(command)
		if known[path] = true; strings.Contains(command.Use, " ") && argumentCompleters[path] == nil {
			t.Errorf("%q takes arguments; add it to completion_table.go", path)
		}
		for key := range flagCompleters {
			within, name, _ := strings.Cut(key, "--")
			known[key] = known[key] || command.Flag(name) != nil && (within == "" || within == path+" ")
		}
	})
	for _, key := range slices.Concat(slices.Collect(maps.Keys(argumentCompleters)), slices.Collect(maps.Keys(flagCompleters))) {
		Equal(t, "whether there is a "+key+" to complete", known[key], true)
	}
}

func TestCompletionWithNoStackIsSilent(t *testing.T) {
	user := newAccount(t)
	user.install("sudo", "touch ran")
	for line, want := range map[string]string{
		"wake ": ":36", "key revoke ": ":36", "vault grants --org ": ":36", "cp ": ":0", "ls ": ":4", "create --policy ": ":0", "template build web ": ":16",
		"ls --state susp": "suspended suspending :36", "logs nomad-server nomad": "nomad-client :36", "bench --parts wake,cr": "wake,create :36", "help port ex": "expose :36",
	} {
		Equal(t, "the choices for "+line, user.complete(line), want)
	}
	Equal(t, "whether sudo ran", exists(filepath.Join(user.home, "ran")), false)
}

func TestCompletionGivesUpOnAServerThatHangs(t *testing.T) {
	t.Parallel()
	user := newAccount(t)
	user.serve(func(r *http.Request) any { <-r.Context().Done(); return nil })
	Equal(t, "the choices", user.complete("rm "), ":36")
}

func TestCompletionOffersOnlyPlainWords(t *testing.T) {
	user := newAccount(t)
	user.serve(hostileAPI)
	for line, want := range map[string]string{
		"rm ": "awake1 awake2 asleep :36", "rm awake2 aw": "awake1 :36", "wake ": "asleep :36", "exec as": ":36", "fork awake1 ": ":36", "volume rm ": "work :36",
		"cp ./a awake1:/srv/": "awake1:/srv/app/ :38", "cp awake1:a ": ":0", "file ls asleep:": ":36",
	} {
		Equal(t, "the choices for "+line, user.complete(line), want)
	}
	stdout, _, _ := user.yurt(cobra.ShellCompRequestCmd, "wake", "")
	Equal(t, "a choice with its note", stdout, "asleep\tsuspended, __touch ran__touch ran__touch ran__0_seized___:4_\n:36\n")
}

// Each shell is typed at, on a terminal, since quoting and escapes are theirs to get wrong.
func TestTabInRealShells(t *testing.T) {
	for _, shell := range []struct {
		argv []string
		load string
	}{
		{[]string{"bash", "--norc"}, "source /usr/share/bash-completion/bash_completion && bind 'set show-all-if-ambiguous on' && source <(yurt completion bash)"},
		{[]string{"zsh", "-f"}, "autoload compinit && compinit -u && source <(yurt completion zsh)"},
		{[]string{"fish", "--no-config"}, "yurt completion fish | source"},
	} {
		t.Run(shell.argv[0], func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(shell.argv[0]); err != nil || shell.argv[0] == "bash" && !exists("/usr/share/bash-completion/bash_completion") {
				t.Fatal("this needs bash-completion, zsh and fish; `make test-tools` installs them")
			}
			user := newAccount(t)
			user.serve(hostileAPI)
			command := exec.Command(shell.argv[0], shell.argv[1:]...)
			command.Env, command.Dir = user.env, user.home
			terminal := Must(pty.StartWithSize(command, &pty.Winsize{Rows: 50, Cols: 200}))(t)
			defer func() { _, _, _ = terminal.Close(), command.Process.Kill(), command.Wait() }()
			screen := watch(terminal)
			await := func(keys, shown string) {
				before := len(screen())
				Must(terminal.WriteString(keys))(t)
				Eventually(t, func() error {
					if !strings.Contains(screen()[before:], shown) {
						return fmt.Errorf("after %q the terminal has %q", keys, screen()[before:])
					}
					return nil
				})
			}
			await(shell.load+" && printf 'load%s\\n' ed\r", "loaded")
			// Ctrl-A goes to the line's start, where printf then shows what the Tab made of it.
			await("yurt wake \t\x01printf '<%s>' \r", "<yurt><wake><asleep>")
			await("yurt file ls awake1:/a\t\x01printf '<%s>' \r", "<ls><awake1:/app/>")
			await("yurt pause awake\t", "touch ran")
			Equal(t, "whether a label reached the terminal as it was", strings.Contains(screen(), "]0;seized"), false)
			Equal(t, "whether a name ran", exists(filepath.Join(user.home, "ran")), false)
		})
	}
}

func watch(terminal *os.File) (screen func() string) {
	var mu sync.Mutex
	var shown strings.Builder
	go func() {
		buffer := make([]byte, 4096)
		for n, err := terminal.Read(buffer); err == nil; n, err = terminal.Read(buffer) {
			// A shell may wait to hear what terminal this is.
			if text := string(buffer[:n]); strings.Contains(text, "\x1b[c") || strings.Contains(text, "\x1b[0c") {
				_, _ = terminal.WriteString("\x1b[?62c")
			}
			mu.Lock()
			shown.Write(buffer[:n])
			mu.Unlock()
		}
	}()
	return func() string { mu.Lock(); defer mu.Unlock(); return shown.String() }
}
