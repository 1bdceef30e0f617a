package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestTheExportsOfAStackThatIsDownFailAtOnce(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("this needs root, which a stack's directory must belong to")
	}
	user := newAccount(t)
	url := user.serve(func(*http.Request) any { return api.Page[api.Sandbox]{} })
	state := filepath.Join(user.home, "state")
	Check(t, os.Mkdir(state, 0o755))
	Check(t, os.WriteFile(filepath.Join(state, "stack.json"), []byte(`{"version": 1, "root": "`+state+`"}`), 0o644))
	for own, want := range map[string]string{url: "yurt: the stack in " + state + " is down; run `yurt up`\n", url + "/another": ""} {
		Check(t, os.WriteFile(filepath.Join(state, "access.json"), []byte(`{"YURT_URL": "`+own+`"}`), 0o600))
		_, stderr, _ := user.yurt("ls")
		Equal(t, "the error when the stack is at "+own, stderr, want)
	}
}
