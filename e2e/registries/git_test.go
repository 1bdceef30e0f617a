package registries

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestGitTakesACloneAndAChunkedPush(t *testing.T) {
	git := Must(NewGit(t.Context(), t.TempDir()))(t)
	var chunked atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slices.Contains(r.TransferEncoding, "chunked") {
			chunked.Store(true)
		}
		git.ServeHTTP(w, r)
	}))
	defer server.Close()
	home := t.TempDir()
	root := filepath.Join(home, "root.pem")
	Check(t, os.WriteFile(root, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	host, message := server.Listener.Addr().String(), "it's 100% pushed"
	for _, u := range []Use{GitClone(host), GitPush(host, "topic", "first"), GitPush(host, "topic", message)} {
		command := exec.CommandContext(t.Context(), "sh", "-c", u.Shell)
		command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + home, "GIT_SSL_CAINFO=" + root}, gitEnv...)
		command.Stderr = t.Output()
		Equal(t, "the output", string(Must(command.Output())(t)), u.Prints+"\n")
	}
	Equal(t, "the last message", Must(git.LastMessage(t.Context(), "topic"))(t), message)
	Equal(t, "whether a push was chunked", chunked.Load(), true)
}
