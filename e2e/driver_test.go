package e2e_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// plainJob is a batch job that uses the driver without the control plane.
type plainJob struct {
	t  *testing.T
	id string
}

func runJob(t *testing.T, config map[string]any) plainJob {
	t.Helper()
	id := "plain-" + rand.Text()[:6]
	job := &nomad.Job{ID: &id, Type: new("batch"), TaskGroups: []*nomad.TaskGroup{{
		Name:             new("group"),
		RestartPolicy:    &nomad.RestartPolicy{Attempts: new(0)},
		ReschedulePolicy: &nomad.ReschedulePolicy{Attempts: new(0)},
		Tasks: []*nomad.Task{{
			Name: "task", Driver: "yurt", Config: config, Env: map[string]string{"GREETING": "hello"},
			Identity:    &nomad.WorkloadIdentity{Env: true},
			KillSignal:  "SIGTERM",
			KillTimeout: new(3 * time.Second),
			// The base pool's size, whose snapshot exists.
			Resources: &nomad.Resources{MemoryMB: new(576)},
		}},
	}}}
	_, _, err := nomadAPI(t).Jobs().Register(job, nil)
	Check(t, err)
	j := plainJob{t, id}
	t.Cleanup(j.remove)
	return j
}

func runScript(t *testing.T, script string) plainJob {
	return runJob(t, map[string]any{"command": "bash", "args": []string{"-c", script}})
}

func (j plainJob) stop() *nomad.Allocation {
	_, _, err := nomadAPI(j.t).Jobs().Deregister(j.id, false, nil)
	Check(j.t, err)
	return j.await("dead")
}

func (j plainJob) remove() {
	collect(j.t, j.stop().ID)
	_, _, err := nomadAPI(j.t).Jobs().Deregister(j.id, true, nil)
	Check(j.t, err)
}

// collect removes a finished allocation's folder, which Nomad keeps for its logs.
func collect(t *testing.T, allocation string) {
	Eventually(t, func() error {
		// The client reports even this call's success as an error.
		gcErr := nomadAPI(t).Allocations().GC(&nomad.Allocation{ID: allocation}, nil)
		if _, err := os.Stat(filepath.Join(local.Root, "data", stack.NomadClient, "alloc", allocation)); err == nil {
			return errors.Join(errors.New("the allocation's folder remains"), gcErr)
		}
		return nil
	})
}

func (j plainJob) await(state string) (allocation *nomad.Allocation) {
	j.t.Helper()
	Eventually(j.t, func() error {
		stubs, _, err := nomadAPI(j.t).Jobs().Allocations(j.id, true, nil)
		if len(stubs) != 1 || stubs[0].TaskStates["task"] == nil || stubs[0].TaskStates["task"].State != state {
			return errors.Join(fmt.Errorf("job %s has %d allocations, and its task is not %s", j.id, len(stubs), state), err)
		}
		allocation, _, err = nomadAPI(j.t).Allocations().Info(stubs[0].ID, nil)
		return err
	})
	return allocation
}

func (j plainJob) awaitLog(allocation *nomad.Allocation, stream, want string) {
	j.t.Helper()
	Eventually(j.t, func() error {
		file, err := nomadAPI(j.t).AllocFS().Cat(allocation, "alloc/logs/task."+stream+".0", nil)
		if err != nil {
			return err
		}
		defer file.Close()
		if got, err := io.ReadAll(file); string(got) != want {
			return errors.Join(fmt.Errorf("%s is %.300q, not %.300q", stream, got, want), err)
		}
		return nil
	})
}

func history(allocation *nomad.Allocation) (text string) {
	for _, event := range allocation.TaskStates["task"].Events {
		text += event.Type + ": " + event.DisplayMessage + "\n"
	}
	return text
}

func TestAPlainJob(t *testing.T) {
	job := runJob(t, map[string]any{
		"command": "bash", "work_dir": "/tmp",
		"args": []string{"-c", `echo $GREETING $PWD $(cat /proc/1/comm) "[$NOMAD_TOKEN]"; echo oops >&2; exit 3`},
	})
	allocation := job.await("dead")
	Contains(t, "the events", history(allocation), "Terminated: Exit Code: 3")
	Contains(t, "the events", history(allocation), "Driver: The microVM is up, on "+Hypervisor())
	job.awaitLog(allocation, "stdout", "hello /tmp init []\n")
	job.awaitLog(allocation, "stderr", "oops\n")

	node, _, err := nomadAPI(t).Nodes().Info(allocation.NodeID, nil)
	Check(t, err)
	Equal(t, "the node's hypervisor", node.Attributes["driver.yurt.hypervisor"], Hypervisor())
}

func TestTheExampleJob(t *testing.T) {
	t.Parallel()
	outputOf(t, nomadCLI(t, "job", "run", "-detach", "jobs/hello.nomad.hcl"))
	var allocation *nomad.AllocationListStub
	Eventually(t, func() error {
		stubs, _, err := nomadAPI(t).Jobs().Allocations("hello", true, nil)
		if len(stubs) != 1 || stubs[0].ClientStatus != nomad.AllocClientStatusComplete {
			return errors.Join(errors.New("the job has not completed"), err)
		}
		allocation = stubs[0]
		return nil
	})
	Contains(t, "the log", outputOf(t, nomadCLI(t, "alloc", "logs", allocation.ID)), "-cloud-amd64")
	collect(t, allocation.ID)
	purgeLater(t, "hello")
}

func TestARunningTaskTakesExecSignalsStatsAndStop(t *testing.T) {
	job := runScript(t, `trap 'echo got USR1' USR1; trap 'echo got TERM; exit 0' TERM; echo ready > /mark; echo ready; while :; do sleep 0.2 & wait; done 2>/dev/null`)
	allocation := job.await("running")
	job.awaitLog(allocation, "stdout", "ready\n")

	piped := nomadCLI(t, "alloc", "exec", "-t=false", allocation.ID, "sh", "-c", "cat /mark -; echo $GREETING >&2; exit 4")
	piped.Stdin = strings.NewReader("piped\n")
	Equal(t, "the outcome of exec", outcomeOf(t, piped), outcome{"ready\npiped\n", "hello\n", 4})
	Contains(t, "the error of a missing program", outcomeOf(t, nomadCLI(t, "alloc", "exec", "-t=false", allocation.ID, "pyhton")).stderr, `"pyhton"`)

	interactive := nomadCLI(t, "alloc", "exec", "-t", allocation.ID, "bash", "-c", `until [ "$(stty size)" = "33 99" ]; do :; done; read; tty; exit 5`)
	terminal := Must(pty.StartWithSize(interactive, &pty.Winsize{Rows: 33, Cols: 99}))(t)
	defer terminal.Close()
	Must(terminal.WriteString("\n"))(t)
	screen, _ := io.ReadAll(terminal)
	_ = interactive.Wait()
	Contains(t, "the screen", string(screen), "/dev/pts/0")
	Equal(t, "the exit code on a terminal", interactive.ProcessState.ExitCode(), 5)

	outputOf(t, nomadCLI(t, "alloc", "signal", "-s", "SIGUSR1", allocation.ID))
	job.awaitLog(allocation, "stdout", "ready\ngot USR1\n")
	Eventually(t, func() error {
		stats, err := nomadAPI(t).Allocations().Stats(allocation, nil)
		if err == nil && (stats.ResourceUsage.MemoryStats.RSS < 1<<20 || stats.ResourceUsage.CpuStats.Percent <= 0) {
			err = fmt.Errorf("the stats are %+v and %+v", stats.ResourceUsage.MemoryStats, stats.ResourceUsage.CpuStats)
		}
		return err
	})
	Contains(t, "the events", history(job.stop()), "Terminated: Exit Code: 0")
	job.awaitLog(allocation, "stdout", "ready\ngot USR1\ngot TERM\n")
}

func TestATaskThatIgnoresAStopIsKilled(t *testing.T) {
	t.Parallel()
	job := runScript(t, "trap '' TERM; echo ready; sleep 7000")
	job.awaitLog(job.await("running"), "stdout", "ready\n")
	Contains(t, "the events", history(job.stop()), "Exit Code: 137")
}

func TestABadTaskFailsWithTheCause(t *testing.T) {
	configs := map[string]map[string]any{
		`"pyhton" is not on`:   {"command": "pyhton"},
		`"/no/where" is not a`: {"command": "true", "work_dir": "/no/where"},
		`no template "ubuntu"`: {"command": "true", "template": "ubuntu"},
		"either command":       {"vcpus": 1},
		"must be a whole":      {"command": "true", "vcpus": 0.5},
		"resources.memory is":  {"command": "true", "memory_mb": 4096},
		`is named "image"`:     {"command": "true", "image": "ubuntu"},
	}
	// The subtest's end purges its jobs.
	t.Run("side by side", func(t *testing.T) {
		jobs := map[string]plainJob{}
		for cause, config := range configs {
			jobs[cause] = runJob(t, config)
		}
		for cause, job := range jobs {
			Contains(t, "the events", history(job.await("dead")), cause)
		}
	})
	wantOnlyTheWarmPool(t)
}

func TestExecReachesAClaimedSlotAndNoWarmOne(t *testing.T) {
	sandbox := create(t, api.CreateSandbox{})
	awaitPublished(t, "base", "warm=2 claimed=1")
	for _, slot := range Must(driver().Inventory(t.Context(), 0))(t).Slots {
		want := map[hostapi.SlotState]string{hostapi.SlotWarm: "stays untouched", hostapi.SlotClaimed: sandbox.ID}[slot.State]
		// Nomad learns that a task is running a little after the host does.
		Eventually(t, func() error {
			result := outcomeOf(t, nomadCLI(t, "alloc", "exec", "-t=false", "-i=false", "-job", slot.Job, "hostname"))
			if !strings.Contains(result.stdout+result.stderr, want) {
				return fmt.Errorf("exec in a %s slot gave %+v", slot.State, result)
			}
			return nil
		})
	}
}
