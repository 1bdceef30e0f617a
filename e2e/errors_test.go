package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/disk"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

func TestBadRequestsAreRefusedByName(t *testing.T) {
	sandbox := create(t, api.CreateSandbox{}).ID
	commands := "/sandboxes/" + sandbox + "/commands"
	command := commands + "/" + background(t, sandbox, api.RunCommand{Cmd: "true"})
	long := func(n int) string { return strings.Repeat("x", n) }
	for _, test := range []struct {
		call, body string
		status     int
		cause      string
	}{
		{"POST /sandboxes", `{"template": "ubuntu"}`, 404, `no template "ubuntu"; the templates are: base`},
		{"POST /sandboxes", `{"template": "../base"}`, 404, `no template "../base"`},
		{"POST /sandboxes", `{"pool": "nope"}`, 404, `no pool "nope"`},
		{"POST /sandboxes", `{"pool": "base", "resources": {"vcpus": 3}}`, 400, "1 vCPUs"},
		{"POST /sandboxes", `{"flavour": "base"}`, 400, "flavour: unknown field"},
		{"POST /sandboxes", `{"resources": {"memory": 1}}`, 400, "resources.memory: unknown field"},
		{"POST /sandboxes", `{"resources": {"memory_mb": 1}}`, 400, "resources.memory_mb"},
		{"POST /sandboxes", `{"wait_seconds": "soon"}`, 400, "wait_seconds"},
		{"POST /sandboxes", `{"env": {"A=hunter2": ""}}`, 400, `"A"`},
		{"POST /sandboxes", `{"env": {"A": ["hunter2"]}}`, 400, "env.A"},
		{"POST /sandboxes", `{"metadata": {"a": "\u0000"}}`, 400, "NUL"},
		{"POST /sandboxes", `{"metadata": {"a": "` + long(4097) + `"}}`, 413, "4096"},
		{"POST /sandboxes", `{"template": `, 400, "JSON"},
		{"POST /sandboxes", long(8<<20 + 2), 413, "8388608"},
		{"POST /sandboxes", `{"on_expiry": "pause"}`, 400, "suspend"},
		{"POST /sandboxes", `{"idle_timeout_seconds": -1}`, 400, "idle_timeout_seconds"},
		{"POST /sandboxes", `{"disk_only": true}`, 400, "snapshot"},
		{"POST /sandboxes", `{"template": "snap` + long(20) + `"}`, 404, "no snapshot"},
		{"POST /sandboxes", `{"volumes": [{"name": "nope", "path": "/v"}]}`, 404, `no volume "nope"`},
		{"POST /sandboxes", `{"volumes": [{"name": "a", "path": "v"}]}`, 400, "absolute"},
		{"POST /sandboxes", `{"volumes": [{"name": "a", "path": "/proc/v"}]}`, 400, "needs /proc/v"},
		{"POST /sandboxes", `{"volumes": [{"name": "a", "path": "/v"}, {"name": "b", "path": "/v/b"}]}`, 400, "overlap"},
		{"POST /sandboxes", `{"volumes": [{"name": "a", "path": "/a"}, {"name": "a", "path": "/b"}]}`, 400, "twice"},
		{"POST /sandboxes/" + sandbox + "/fork", `{"count": 101}`, 400, "100"},
		{"POST /sandboxes/" + sandbox + "/fork", `{"count": 0}`, 400, "count"},
		{"POST /sandboxes/" + sandbox + "/rollback", `{}`, 400, "snapshot"},
		{"POST /sandboxes/" + sandbox + "/rollback", `{"snapshot": "nope"}`, 404, `no snapshot "nope"`},
		{"POST /sandboxes/" + sandbox + "/snapshots", `{"name": "\u0000"}`, 400, "NUL"},
		{"POST /sandboxes/" + sandbox + "/suspend", `{"memory": false}`, 400, "memory: unknown field"},
		{"POST /volumes", `{"name": "My Data"}`, 400, "lowercase"},
		{"GET /volumes/%00", "", 400, "NUL"},
		{"GET /snapshots/%00", "", 404, "no snapshot"},
		{"GET /snapshots?cursor=x", "", 400, "cursor"},
		{"GET /sandboxes?stat=running", "", 400, "stat"},
		{"GET /sandboxes?state=asleep", "", 400, "running"},
		{"GET /sandboxes?cursor=x", "", 400, "cursor"},
		{"GET /sandboxes?metadata=team", "", 400, "key=value"},
		{"GET /sandboxes?user_id=%ff", "", 400, "UTF-8"},
		{"GET /sandboxes/%00", "", 404, "no sandbox"},
		{"GET /sandbox", "", 404, "openapi.json"},
		{"PUT /sandboxes", "", 405, "GET, POST"},
		{"POST " + commands, `{}`, 400, "either cmd"},
		{"POST " + commands, `{"cmd": "a", "argv": ["b"]}`, 400, "either cmd"},
		{"POST " + commands, `{"argv": ["a\u0000"]}`, 400, "argv[0]"},
		{"POST " + commands, `{"cmd": "` + long(128<<10) + `"}`, 413, "cmd"},
		{"POST " + commands, `{"cmd": "true", "timeout_seconds": -1}`, 400, "timeout_seconds"},
		{"POST " + commands, `{"cmd": "true", "stdin_base64": "!"}`, 400, "stdin_base64"},
		{"POST " + command + "/signal", `{"signal": "DIE"}`, 400, "SIGTERM"},
		{"POST " + command + "/stdin", long(4<<20 + 1), 413, "4194304"},
	} {
		t.Run(fmt.Sprintf("%s %.30s", strings.Replace(test.call, sandbox, "ID", 1), test.body), func(t *testing.T) {
			method, path, _ := strings.Cut(test.call, " ")
			response := request(t, method, path, test.body, "Expect", "100-continue")
			problem := decode[api.Problem](t, response, test.status)
			Contains(t, "the detail", problem.Detail, test.cause)
			Equal(t, "the content type", response.Header.Get("Content-Type"), "application/problem+json")
			Equal(t, "the request id", problem.RequestID, response.Header.Get("X-Request-Id"))
			if problem.RequestID == "" || !problem.Code.Known() || problem.Retryable || strings.Contains(problem.Detail, "hunter2") {
				t.Errorf("the problem is %+v", problem)
			}
		})
	}
	Check(t, client.DeleteSandbox(t.Context(), sandbox))
	wantOnlyTheWarmPool(t)
}

func TestAClusterWithNoRoomSaysSo(t *testing.T) {
	// The host has this much, but not beside the warm pool.
	total := Must(driver().Inventory(t.Context(), 0))(t).MemoryMB
	nearlyAll := total - task.OverheadMB(total)
	for body, cause := range map[string]string{
		fmt.Sprintf(`{"resources": {"memory_mb": %d}}`, nearlyAll):                      "memory is exhausted",
		fmt.Sprintf(`{"resources": {"memory_mb": %d}}`, nearlyAll+1):                    "the largest host",
		fmt.Sprintf(`{"resources": {"memory_mb": %d}, "wait_seconds": 0}`, nearlyAll-1): "wait_seconds",
	} {
		response := request(t, http.MethodPost, "/sandboxes", body)
		problem := decode[api.Problem](t, response, http.StatusServiceUnavailable)
		wantProblem(t, &problem, api.CodeNoCapacity, cause)
		Equal(t, "whether to retry", problem.Retryable && response.Header.Get("Retry-After") != "", true)
	}

	body := fmt.Sprintf(`{"resources": {"memory_mb": %d}}`, nearlyAll)
	announced := decode[api.Sandbox](t, request(t, http.MethodPost, "/sandboxes", body, "Prefer", "respond-async"), http.StatusAccepted)
	Contains(t, "the reason", awaitState(t, announced.ID, api.StateFailed).Reason, "memory is exhausted")
	Check(t, client.DeleteSandbox(t.Context(), announced.ID))
	wantOnlyTheWarmPool(t)
}

func TestAFullDiskRefusesCreatesAndSparesWhatRuns(t *testing.T) {
	dir := string(local.VMs())
	if !Must(volume.IsMountPoint(dir))(t) {
		t.Fatal("the VMs are on the machine's own disk, which this test must not fill")
	}
	// What earlier tests are still giving back would make room again.
	wantOnlyTheWarmPool(t)
	running := create(t, api.CreateSandbox{}).ID
	awaitPool(t, "base", func(pool api.Pool) bool { return pool.Warm == baseWarm })
	filler := Must(os.Create(filepath.Join(dir, "filler")))(t)
	defer os.Remove(filler.Name())
	defer filler.Close()
	// Allocating writes nothing, so the image stays sparse.
	size := int64(0)
	fill := func() {
		for {
			// btrfs counts space, taken or freed, only once it commits.
			Check(t, errors.Join(unix.Syncfs(int(filler.Fd())), unix.Syncfs(int(filler.Fd()))))
			excess := Must(disk.FreeMB(dir))(t) - disk.ReserveMB/2
			if excess < disk.ReserveMB/4 {
				return
			}
			Check(t, unix.Fallocate(int(filler.Fd()), 0, size, excess<<19))
			size += excess << 19
		}
	}
	fill()

	for name, request := range map[string]api.CreateSandbox{"warm": {}, "new": {Resources: api.Resources{MemoryMB: 200}}} {
		_, err := client.CreateSandbox(t.Context(), request)
		t.Logf("a %s sandbox: %v", name, err)
		wantProblem(t, err, api.CodeDiskFull, "disk is full")
	}
	Equal(t, "the running sandbox's file", sh(t, running, "echo kept > /file; sync; cat /file"), "kept")
	fill()
	_, err := client.SuspendSandbox(t.Context(), running, api.Suspend{})
	wantProblem(t, err, api.CodeDiskFull, "disk is full")
	Equal(t, "its state", Must(client.Sandbox(t.Context(), running))(t).State, api.StateRunning)
	sh(t, running, "echo since >/dev/shm/note")

	Check(t, filler.Truncate(0))
	Eventually(t, func() error {
		Check(t, unix.Syncfs(int(filler.Fd())))
		return disk.Require(1024, dir)
	})
	suspend(t, running)
	Equal(t, "what a later suspend has", sh(t, running, "cat /file /dev/shm/note"), "kept\nsince")
	Check(t, client.DeleteSandbox(t.Context(), running))
	Check(t, client.DeleteSandbox(t.Context(), create(t, api.CreateSandbox{}).ID))
	wantOnlyTheWarmPool(t)
}
