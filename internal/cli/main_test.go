package cli

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const testKey = "yurt_0123abcd"

// TestMain is the yurt command when it is run by that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "yurt" {
		os.Exit(Main())
	}
	os.Exit(m.Run())
}

// account is a home with yurt on its PATH, and no stack.
type account struct {
	*testing.T
	home string
	env  []string
}

func newAccount(t *testing.T) *account {
	home := t.TempDir()
	Check(t, os.Symlink(Must(os.Executable())(t), filepath.Join(home, "yurt")))
	return &account{t, home, []string{
		"HOME=" + home, "PATH=" + home + ":" + os.Getenv("PATH"), "YURT_STATE_DIR=" + filepath.Join(home, "state"), "XDG_RUNTIME_DIR=" + home,
		"TERM=xterm", "LANG=C.UTF-8", "GORACE=atexit_sleep_ms=0",
	}}
}

func (a *account) install(name, script string) {
	Check(a, os.WriteFile(filepath.Join(a.home, name), []byte("#!/bin/sh\n"+script), 0o755))
}

// serve stands in for a control plane, to give answers that a real one would not.
func (a *account) serve(answer func(*http.Request) any) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _ = json.NewEncoder(w).Encode(answer(r)) }))
	a.Cleanup(server.Close)
	a.env = append(a.env, "YURT_URL="+server.URL, "YURT_API_KEY="+testKey)
	return server.URL
}

func (a *account) yurt(args ...string) (stdout, stderr string, code int) {
	var out, complaints strings.Builder
	command := exec.Command(filepath.Join(a.home, "yurt"), args...)
	command.Env, command.Dir, command.Stdout, command.Stderr = a.env, a.home, &out, &complaints
	Check(a, command.Start())
	_ = command.Wait()
	return out.String(), complaints.String(), command.ProcessState.ExitCode()
}
