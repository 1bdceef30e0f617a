package e2e_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// notRunHere has the commands that would rebuild or stop the suite's stack, or need the
// internet. Each names the file that covers it, and the text there that does.
var notRunHere = map[string]struct{ file, text string }{
	// That test takes the recipe's steps one by one, from a fresh clone.
	"make run":  {"e2e/dist/dist_test.go", `t.Run("runs from a clone"`},
	"make test": {".ci/run", "make test"},
	"yurt down": {"e2e/stack_test.go", `yurt("down")`},

	"python3 -m venv bin/venv && bin/venv/bin/pip install --quiet e2b": {"e2e/sdk/install.sh", "-m venv"},
}

// step is a command of a page, and the lines that the page shows of its output.
type step struct {
	command string
	shown   []string
}

var shellBlock = regexp.MustCompile("(?ms)^ *```(?:sh|bash|shell|console)\n(.*?)^ *```$")

func stepsOf(t *testing.T, page string) (steps []step) {
	for _, block := range shellBlock.FindAllStringSubmatch(string(Must(os.ReadFile(filepath.Join(Root(), page)))(t)), -1) {
		script := block[1]
		statements := Must(syntax.NewParser().Parse(strings.NewReader(script), page))(t).Stmts
		for i, statement := range statements {
			// A statement ends before its here-document's last line, and a comment may follow it.
			end := uint(len(script))
			if i+1 < len(statements) {
				end = statements[i+1].Pos().Offset()
			}
			lines := strings.Split(strings.TrimSpace(script[statement.Pos().Offset():end]), "\n")
			var s step
			for ; strings.HasPrefix(lines[len(lines)-1], "#"); lines = lines[:len(lines)-1] {
				s.shown = slices.Insert(s.shown, 0, lines[len(lines)-1][1:])
			}
			if s.command = strings.Join(lines, "\n"); len(lines) == 1 {
				s.command = script[statement.Pos().Offset():statement.End().Offset()]
			}
			steps = append(steps, s)
		}
	}
	return steps
}

// check wants the lines that are shown in their order, among any others. Spaces are not counted, and … is any text.
func (s step) check(output string) error {
	lines := strings.Split(output, "\n")
	for _, shown := range s.shown {
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(shown), " ")), "…", ".*") + "$")
		at := slices.IndexFunc(lines, func(line string) bool { return pattern.MatchString(strings.Join(strings.Fields(line), " ")) })
		if at < 0 {
			return fmt.Errorf("%s\nshould print\n%s\nand printed\n%s", s.command, shown, output)
		}
		lines = lines[at+1:]
	}
	return nil
}

// reader is a shell in what looks like a built clone. It keeps its variables from one command to the next.
func reader(t *testing.T, page string) (run func(command, input string) (output, status string)) {
	clone, scratch := t.TempDir(), t.TempDir()
	Check(t, os.Mkdir(filepath.Join(clone, "bin"), 0o755))
	for name, target := range map[string]string{"README.md": filepath.Join(Root(), "README.md"), "bin/yurt": yurt().Path, "bin/venv": installedSDK(t, newestPython)} {
		Check(t, os.Symlink(target, filepath.Join(clone, name)))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*Patience)
	shell := exec.CommandContext(ctx, "bash", "-u", "-o", "pipefail")
	shell.Dir, shell.Env = clone, slices.Concat(yurt().Env, []string{"HOME=" + scratch, "NO_PROXY=*", "no_proxy=*", "DISPLAY=", "WAYLAND_DISPLAY=", "PYTHONDONTWRITEBYTECODE=1"})
	shell.SysProcAttr, shell.Cancel = &syscall.SysProcAttr{Setpgid: true}, func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	keys, statuses := Must(shell.StdinPipe())(t), bufio.NewScanner(Must(shell.StdoutPipe())(t))
	Check(t, shell.Start())
	t.Cleanup(func() { cancel(); _ = shell.Wait() })
	return func(command, input string) (string, string) {
		Check(t, os.WriteFile(filepath.Join(scratch, "command"), []byte(command+"\n"), 0o600))
		Check(t, os.WriteFile(filepath.Join(scratch, "input"), []byte(input), 0o600))
		Must(io.WriteString(keys, `source ~/command <~/input >~/output 2>&1; echo $?`+"\n"))(t)
		answered := statuses.Scan()
		output := string(Must(os.ReadFile(filepath.Join(scratch, "output")))(t))
		if !answered {
			t.Fatalf("%s: the shell ended at %s: %s", page, command, output)
		}
		return output, statuses.Text()
	}
}

func TestTheREADMEAndTheQuickStartWorkAsTyped(t *testing.T) {
	token := "ghp_" + rand.Text()
	world.Point("api.github.com", testnet.Public)
	world.Point("example.com", testnet.Public)
	world.Serve("api.github.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/user" && r.Header.Get("Authorization") == "Bearer "+token {
			fmt.Fprint(w, "{\n  \"login\": \"reader\",\n  \"id\": 1\n}\n")
		} else if r.URL.Path != "/" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(func() {
		// Whatever a page that broke off has left would fail later tests too.
		if t.Failed() {
			_, _ = client.DeleteSandboxes(context.Background(), api.SandboxFilter{State: api.StateRunning})
		}
	})

	passedOver := map[string]bool{}
	for _, page := range []string{"README.md", "docs/quick-start.md"} {
		run, checked := reader(t, page), 0
		for _, s := range stepsOf(t, page) {
			if cover, listed := notRunHere[s.command]; listed {
				Contains(t, cover.file+", which covers "+s.command, string(Must(os.ReadFile(filepath.Join(Root(), cover.file)))(t)), cover.text)
				passedOver[s.command] = true
				continue
			}
			attempt := func() error {
				output, status := run(s.command, map[bool]string{true: token + "\n"}[strings.Contains(s.command, "credential set")])
				if status != "0" || strings.Contains(output, token) {
					t.Fatalf("%s: %s\nexited with %s, and printed\n%s", page, s.command, status, output)
				}
				return s.check(output)
			}
			// What a gateway has seen takes a moment to reach the record, which a person would not notice.
			if checked += len(s.shown); strings.HasPrefix(s.command, "yurt audit") || strings.HasPrefix(s.command, "yurt traffic") {
				Eventually(t, attempt)
			} else {
				Check(t, attempt())
			}
		}
		Equal(t, "whether any output of "+page+" was checked", checked > 0, true)
	}
	Equal(t, "how many of the listed commands the pages have", len(passedOver), len(notRunHere))

	var authorised []string
	for _, arrival := range world.Got("api.github.com") {
		authorised = append(authorised, arrival.Request.URL.Path+" "+arrival.Request.Header.Get("Authorization"))
	}
	Equal(t, "what reached GitHub", strings.Join(authorised, ", "), "/ , /user Bearer "+token)
	Equal(t, "what reached the host that was not allowed", len(world.Got("example.com/")), 0)
	wantOnlyTheWarmPool(t)
}
