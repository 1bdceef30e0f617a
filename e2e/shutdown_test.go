package e2e_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/proc"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAHostThatStopsASandboxSuspendsIt(t *testing.T) {
	id := create(t, api.CreateSandbox{Volumes: []api.Mount{createVolume(t, "parked")}}).ID
	sh(t, id, "echo kept | tee /dev/shm/note >/mnt/parked/note")
	const read = "echo $(</dev/shm/note) $(</mnt/parked/note)"

	t.Run("when Nomad stops its allocation", func(t *testing.T) {
		finish := startCounter(t, id)
		for _, slot := range Must(driver().Inventory(t.Context(), 0))(t).Slots {
			if slot.Sandbox.ID == id {
				outputOf(t, nomadCLI(t, "job", "stop", "-detach", slot.Job))
			}
		}
		Eventually(t, func() error { return wantWokenAfter(t, id, "allocation was stopped") })
		finish()
	})

	t.Run("when the machine shuts down", func(t *testing.T) {
		supervisor := Must(proc.Adopt(pidOf(t, stack.Supervisor)))(t)
		supervisor.Signal(syscall.SIGTERM)
		<-supervisor.Done()
		Equal(t, "the processes of the stack's users", len(ProcessesOf(local.FirstUID(), 10_000)), 0)
		Equal(t, "the stack's cgroups", len(Must(filepath.Glob(cgroupDir()))(t)), 0)
		Check(t, up())
		Equal(t, "what it has", sh(t, id, read), "kept kept")
		Check(t, wantWokenAfter(t, id, "host was shut down"))
	})
}

func wantWokenAfter(t testing.TB, id, reason string) error {
	sandbox, err := client.Sandbox(t.Context(), id)
	if err == nil && (sandbox.State != api.StateRunning || sandbox.WokeFrom != api.FromMemory || !strings.Contains(sandbox.Reason, reason)) {
		err = fmt.Errorf("the sandbox is %+v", sandbox)
	}
	return err
}
