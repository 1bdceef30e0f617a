package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestCreateAndRun(t *testing.T) {
	response := request(t, http.MethodPost, "/sandboxes", "")
	sandbox := decode[api.Sandbox](t, response, http.StatusCreated)
	Equal(t, "the state", sandbox.State, api.StateRunning)
	Equal(t, "the hypervisor", sandbox.Hypervisor, Hypervisor())
	Equal(t, "the pool", sandbox.Pool, "base")
	Equal(t, "the location", response.Header.Get("Location"), "/api/v1/sandboxes/"+sandbox.ID)
	Equal(t, "what is not a lowercase letter or digit in the id", strings.Trim(sandbox.ID, "abcdefghijklmnopqrstuvwxyz0123456789"), "")

	path := "/sandboxes/" + sandbox.ID
	result := decode[map[string]any](t, request(t, http.MethodPost, path+"/commands", `{"argv": ["python3", "-c", "print(6*7)"]}`), http.StatusOK)
	for field, want := range map[string]any{"exit_code": 0.0, "reason": "exited", "stdout": "42\n", "stderr": "", "truncated": false} {
		Equal(t, field, result[field], want)
	}
	t.Logf("a %s sandbox printed %q", sandbox.Hypervisor, result["stdout"])

	for range 2 {
		Equal(t, "the status of a delete", request(t, http.MethodDelete, path, "").StatusCode, http.StatusNoContent)
	}
	Equal(t, "the state afterwards", Must(client.Sandbox(t.Context(), sandbox.ID))(t).State, api.StateDeleted)
	_, err := client.Run(t.Context(), sandbox.ID, api.RunCommand{Cmd: "true"})
	wantProblem(t, err, api.CodeSandboxNotRunning, "deleted")
	var states []api.State
	for _, event := range Must(client.SandboxEvents(t.Context(), sandbox.ID))(t) {
		states = append(states, event.State)
	}
	Equal(t, "the events", fmt.Sprint(states), "[creating running deleting deleted]")
}

func TestTheBaseTemplate(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{}).ID
	result := Must(client.Run(t.Context(), id, api.RunCommand{User: "user", Cmd: `set -e
		echo $USER $PWD $(sudo -n id -u)
		python -c 'import ssl'; python3 -m pip --version >/dev/null; git --version >/dev/null; curl --version >/dev/null
		touch file; setfattr -n user.note -v kept file; getfattr --only-values -n user.note file`}))(t)
	Equal(t, "the output", result.Stdout+result.Stderr, "user /home/user 0\nkept")
}

func TestListsFilterAndPage(t *testing.T) {
	awkward := `a=b&c,d'"; DROP TABLE sandboxes; -- é`
	first := create(t, api.CreateSandbox{UserID: awkward, Metadata: map[string]string{"team": awkward, "tier": "gold"}}).ID
	second := create(t, api.CreateSandbox{Metadata: map[string]string{"team": awkward}}).ID
	deleted := create(t, api.CreateSandbox{Metadata: map[string]string{"team": awkward}}).ID
	Check(t, client.DeleteSandbox(t.Context(), deleted))

	team := map[string]string{"team": awkward}
	for name, test := range map[string]struct {
		filter api.SandboxFilter
		want   []string
	}{
		"everything":   {api.SandboxFilter{}, []string{second, first}},
		"one by one":   {api.SandboxFilter{Limit: 1, Metadata: team}, []string{second, first}},
		"a user":       {api.SandboxFilter{UserID: awkward}, []string{first}},
		"two labels":   {api.SandboxFilter{Metadata: map[string]string{"team": awkward, "tier": "gold"}}, []string{first}},
		"a near label": {api.SandboxFilter{Metadata: map[string]string{"tier": "gol"}}, nil},
		"deleted":      {api.SandboxFilter{State: api.StateDeleted, Metadata: team}, []string{deleted}},
	} {
		var got []string
		for next := new(""); next != nil; {
			test.filter.Cursor = *next
			page := Must(client.Sandboxes(t.Context(), test.filter))(t)
			for _, sandbox := range page.Items {
				got = append(got, sandbox.ID)
			}
			next = page.NextCursor
		}
		Equal(t, "the list of "+name, fmt.Sprint(got), fmt.Sprint(test.want))
	}
}

func TestARepeatedCreateMakesOneSandbox(t *testing.T) {
	post := func(body string) *http.Response {
		return request(t, http.MethodPost, "/sandboxes", body, "Idempotency-Key", t.Name())
	}
	// A create that is refused does not use its key up.
	Equal(t, "the first status", post(`{"template": "missing"}`).StatusCode, http.StatusNotFound)

	responses := make([]*http.Response, 6)
	var racers sync.WaitGroup
	for i := range responses {
		racers.Go(func() { responses[i] = post(`{"user_id": "once"}`) })
	}
	racers.Wait()
	made := Must(client.Sandboxes(t.Context(), api.SandboxFilter{UserID: "once"}))(t).Items
	Equal(t, "the sandboxes made", len(made), 1)
	for _, response := range append(responses, post(`{ "user_id" : "once" }`)) {
		Equal(t, "the id", decode[api.Sandbox](t, response, http.StatusCreated).ID, made[0].ID)
	}
	Equal(t, "the host name", sh(t, made[0].ID, "echo $HOSTNAME"), made[0].ID)
	Equal(t, "the code for another body", decode[api.Problem](t, post(`{}`), http.StatusConflict).Code, api.CodeIdempotencyConflict)
	Check(t, client.DeleteSandbox(t.Context(), made[0].ID))
	wantOnlyTheWarmPool(t)
}

func TestLifecycleCallsCanAnswerEarly(t *testing.T) {
	sandbox := decode[api.Sandbox](t, request(t, http.MethodPost, "/sandboxes", "{}", "Prefer", "respond-async"), http.StatusAccepted)
	Equal(t, "the state in the answer", sandbox.State, api.StateCreating)
	awaitState(t, sandbox.ID, api.StateRunning)
	sandbox = decode[api.Sandbox](t, request(t, http.MethodDelete, "/sandboxes/"+sandbox.ID, "", "Prefer", "respond-async"), http.StatusAccepted)
	Equal(t, "the state in the answer", sandbox.State, api.StateDeleting)
	awaitState(t, sandbox.ID, api.StateDeleted)
}

func TestASizeWithoutAPoolGetsASlotOfItsOwn(t *testing.T) {
	size := api.Resources{VCPUs: 2, MemoryMB: 256, DiskMB: 3000}
	sandbox := create(t, api.CreateSandbox{Resources: size})
	Equal(t, "the size", sandbox.Resources, size)
	Equal(t, "the pool", sandbox.Pool, "")
	Equal(t, "the CPUs and the disk", sh(t, sandbox.ID, "echo $(nproc) $(( $(cat /sys/block/vda/vda1/size) / 2048 ))"), "2 3000")
	Check(t, client.DeleteSandbox(t.Context(), sandbox.ID))
	wantOnlyTheWarmPool(t)
}

func TestASandboxWhoseVMDiesFailsWithTheReason(t *testing.T) {
	watched, unwatched := create(t, api.CreateSandbox{}).ID, create(t, api.CreateSandbox{}).ID
	killVM := func(id string) { _, pid := slotOf(t, id); kill(t, pid) }
	ended := Must(client.Stream(t.Context(), watched, api.RunCommand{Cmd: "sleep 7000"}, api.Watcher{Started: func(api.Command) { killVM(watched) }}))(t)
	Equal(t, "the command's reason", ended.Reason, api.ReasonSandboxLost)
	Equal(t, "its exit code", ended.ExitCode, nil)

	killVM(unwatched)
	for _, id := range []string{watched, unwatched} {
		Contains(t, "the reason", awaitState(t, id, api.StateFailed).Reason, "the hypervisor's process ended")
		Check(t, client.DeleteSandbox(t.Context(), id))
	}
	wantOnlyTheWarmPool(t)
}
