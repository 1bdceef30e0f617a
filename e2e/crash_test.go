package e2e_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestKillingAnyProcessLosesNothing(t *testing.T) {
	sandbox := create(t, api.CreateSandbox{}).ID
	command := background(t, sandbox, api.RunCommand{Cmd: "while read line; do echo $$ $line; done", OpenStdin: true})
	pid := Must(client.Command(t.Context(), sandbox, command))(t).PID
	// One stream is held open across every kill.
	reader, writer := io.Pipe()
	go func() {
		_, err := client.Attach(t.Context(), sandbox, command, api.Watcher{Stdout: writer})
		_ = writer.CloseWithError(err)
	}()
	lines := bufio.NewReader(reader)

	events := listen(t, client, api.EventFilter{UserID: t.Name()})
	var made []string

	job := runScript(t, "trap 'echo tick' USR1; echo ready; while :; do sleep 7000 & wait; done 2>/dev/null")
	allocation, log := job.await("running"), "ready\n"
	job.awaitLog(allocation, "stdout", log)

	for _, victims := range []string{
		stack.Control, stack.Gateway, stack.Host, stack.Driver, stack.NomadClient, "nomad-client+driver", "driver+gateway", "nomad-client+nomad-server",
		stack.NomadServer, stack.Consul, stack.Vault, stack.Postgres, stack.Supervisor,
	} {
		t.Log("killing", victims)
		var pids []int
		for name := range strings.SplitSeq(victims, "+") {
			pids = append(pids, pidOf(t, name))
		}
		for _, pid := range pids {
			kill(t, pid)
		}
		Check(t, client.WriteStdin(t.Context(), sandbox, command, []byte(victims+"\n"), false))
		Equal(t, "the next line", Must(lines.ReadString('\n'))(t), fmt.Sprintln(pid, victims))
		if victims == stack.Supervisor {
			control := pidOf(t, stack.Control)
			Check(t, up())
			Equal(t, "the control plane's pid under the new supervisor", pidOf(t, stack.Control), control)
			kill(t, control)
		}
		awaitHealthy(t)

		fresh := create(t, api.CreateSandbox{UserID: t.Name()}).ID
		made = append(made, fresh)
		Equal(t, "a new sandbox's name", sh(t, fresh, "echo $HOSTNAME"), fresh)
		Check(t, client.DeleteSandbox(t.Context(), fresh))
		Eventually(t, func() error { return nomadAPI(t).Allocations().Signal(allocation, nil, "task", "SIGUSR1") })
		log += "tick\n"
		job.awaitLog(allocation, "stdout", log)
	}
	var got, want []string
	for _, event := range events.untilDeleted(t, len(made)) {
		got = append(got, fmt.Sprint(event.Sandbox, " ", event.State))
	}
	for _, id := range made {
		want = append(want, id+" creating", id+" running", id+" deleting", id+" deleted")
	}
	Equal(t, "the stream of events across every kill", fmt.Sprint(got), fmt.Sprint(want))
	Equal(t, "the job's restarts", job.await("running").TaskStates["task"].Restarts, 0)
	Eventually(t, func() error {
		response, err := http.Get(access.VaultAddr + "/v1/sys/health")
		if err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("the restarted Vault answers %s", response.Status)
		}
		return err
	})
}

func TestACreateThatItsCallerCannotLearnOfIsUndone(t *testing.T) {
	// Nothing of this size fits, so each create is still waiting when it is cut off.
	total := Must(driver().Inventory(t.Context(), 0))(t).MemoryMB
	size := api.Resources{MemoryMB: total - task.OverheadMB(total)}
	awaitWaiting := func() {
		Eventually(t, func() error {
			page, err := client.Sandboxes(t.Context(), api.SandboxFilter{State: api.StateCreating})
			if len(page.Items) == 0 {
				return errors.Join(errors.New("no create is waiting"), err)
			}
			return nil
		})
	}

	events := listen(t, client, api.EventFilter{})
	interrupted := yurt("run", "--wait", "10m", "--memory-mb", strconv.Itoa(size.MemoryMB), "true")
	Check(t, interrupted.Start())
	awaitWaiting()
	Check(t, interrupted.Process.Signal(os.Interrupt))
	_ = interrupted.Wait()
	Equal(t, "the exit code", interrupted.ProcessState.ExitCode(), 130)
	wantOnlyTheWarmPool(t)

	keyless := Must(http.NewRequest(http.MethodPost, access.URL+"/api/v1/sandboxes",
		bytes.NewReader(Must(json.Marshal(api.CreateSandbox{Resources: size, WaitSeconds: new(600.0)}))(t))))(t)
	keyless.Header.Set("Authorization", "Bearer "+access.APIKey)
	answered := make(chan error, 1)
	go func() { _, err := http.DefaultClient.Do(keyless); answered <- err }()
	awaitWaiting()
	kill(t, pidOf(t, stack.Control))
	Equal(t, "whether the caller got an error", <-answered != nil, true)
	Equal(t, "what a listener heard", statesIn(events.untilDeleted(t, 2)), "creating deleting deleted creating deleted")
	wantOnlyTheWarmPool(t)
}

func TestACreateThatACrashInterruptsIsFinished(t *testing.T) {
	// No snapshot of this size exists, so the create is still waiting at the kill.
	body := `{"resources": {"memory_mb": 222}}`
	post := func() *http.Response {
		return request(t, http.MethodPost, "/sandboxes", body, "Prefer", "respond-async", "Idempotency-Key", t.Name())
	}
	sandbox := decode[api.Sandbox](t, post(), http.StatusAccepted)
	kill(t, pidOf(t, stack.Control))
	awaitState(t, sandbox.ID, api.StateRunning)
	Equal(t, "the id that a retry gets", decode[api.Sandbox](t, post(), http.StatusAccepted).ID, sandbox.ID)
	Equal(t, "the host name", sh(t, sandbox.ID, "echo $HOSTNAME"), sandbox.ID)
	Check(t, client.DeleteSandbox(t.Context(), sandbox.ID))
	wantOnlyTheWarmPool(t)
}
