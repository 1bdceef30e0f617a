package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestTheConsoleOpensWithTheKeyOnNoCommandLine(t *testing.T) {
	user := newAccount(t)
	url := user.serve(func(*http.Request) any { return api.Key{} })
	user.install("xdg-open", `echo "$@" >opened`)
	// The page lasts until the test has seen it.
	user.install("sleep", `while [ -e yurt ] && [ ! -e seen ]; do /bin/sleep 0.05; done`)
	opened := func() string {
		text, _ := os.ReadFile(filepath.Join(user.home, "opened"))
		return strings.TrimSpace(string(text))
	}

	stdout, _, _ := user.yurt("console")
	Contains(t, "the output", stdout, "The console is at "+url+"/\n")
	user.env = append(user.env, "DISPLAY=:99")
	user.yurt("console", "--no-open")
	link, _, _ := user.yurt("console", "--link")
	Equal(t, "the link", link, url+"/#key="+testKey+"\n")
	Equal(t, "what opened with no display, --no-open or --link", opened(), "")

	stdout, stderr, _ := user.yurt("console")
	Eventually(t, func() error {
		if opened() == "" {
			return os.ErrNotExist
		}
		return nil
	})
	Equal(t, "whether the key was shown", strings.Contains(stdout+stderr+opened(), testKey), false)
	page := strings.TrimPrefix(opened(), "file://")
	Equal(t, "the page's mode", Must(os.Stat(page))(t).Mode(), 0o600)
	Contains(t, "the page", string(Must(os.ReadFile(page))(t)), `content="0;url=`+strings.TrimSpace(link)+`"`)
	Check(t, os.WriteFile(filepath.Join(user.home, "seen"), nil, 0o600))
	Eventually(t, func() error {
		if exists(page) {
			return os.ErrExist
		}
		return nil
	})

	user.env = append(user.env, "BROWSER=false")
	stdout, stderr, code := user.yurt("console")
	Contains(t, "the output when the browser fails", stdout+stderr, "--link`.\nyurt: cannot open a browser: false: exit status 1")
	Equal(t, "the exit code then", code, 0)
}
