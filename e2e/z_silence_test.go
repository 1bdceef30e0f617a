package e2e_test

import (
	"net/http"
	"sync"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// This file's name puts it after the tests that kill services. So its long wait can
// begin before the parallel tests do, and pass while they run.
func TestE2BSilentCommandsFinish(t *testing.T) {
	id := create(t, api.CreateSandbox{}).ID
	c, env := envdCaller{t, Must(client.CreateToken(t.Context(), id, api.CreateToken{}))(t).Secret}, []string{"SHARED_SANDBOX=" + id}
	sh(t, id, "mkdir /quiet")
	watch := c.call("/filesystem.Filesystem/WatchDir", `{"path": "/quiet"}`)
	command := c.call("/process.Process/Start", `{"process": {"cmd": "sh", "args": ["-c", "sleep 20; rmdir /quiet"]}, "stdin": false}`, "Authorization", "Basic cm9vdDo=")
	var all sync.WaitGroup
	all.Go(func() { nodeTest(t, env, "silence.test.mjs") })
	for _, sdk := range []string{oldestPython, newestPython} {
		all.Go(func() { pytest(t, sdk, env, "test_silence.py") })
	}
	t.Parallel()
	// This queues behind the other parallel tests, and until its turn holds none of their few places.
	t.Run("with keepalives", func(t *testing.T) {
		t.Parallel()
		all.Wait()
		for _, stream := range []*http.Response{watch, command} {
			envdCaller{TB: t}.want(stream, http.StatusOK, `"keepalive":{}`)
		}
	})
}
