package e2e_test

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/bench"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestRunNeedsNoRootAndOnlyServesTheOwner(t *testing.T) {
	as := func(uid uint32) outcome {
		return outcomeOf(t, yurtAs(uid, "run", "--", "python3", "-c", "print(6*7)"))
	}
	Equal(t, "the owner's output", as(owner).stdout, "42\n")
	stranger := as(owner + 1)
	Equal(t, "another user's exit code", stranger.code, 125)
	Contains(t, "another user's error", stranger.stderr, "belongs to another user")
}

func TestRunBehavesLikeALocalCommand(t *testing.T) {
	for args, want := range map[string]outcome{
		"-e|A=b,c=d|--|sh|-c|echo $A; echo err >&2; exit 42": {"b,c=d\n", "err\n", 42},
		"pyhton":                      {"", "executable_not_found", 127},
		"/etc/hosts":                  {"", "permission denied", 126},
		"--template|ubuntu|true":      {"", "template_not_found", 125},
		"--timeout|100ms|sleep|7000":  {"", "timed out", 124},
		"--json|--cwd|/tmp|--|pwd|-P": {`"stdout": "/tmp\n"`, "", 0},
	} {
		got := outcomeOf(t, yurt(strings.Split("run|"+args, "|")...))
		Equal(t, "the exit code of "+args, got.code, want.code)
		Contains(t, "stdout", got.stdout, want.stdout)
		Contains(t, "stderr", got.stderr, want.stderr)
	}

	data := make([]byte, 6<<20)
	_, _ = rand.Read(data)
	pipe := yurt("run", "cat")
	pipe.Stdin = bytes.NewReader(data)
	Equal(t, "whether the bytes came back", outcomeOf(t, pipe).stdout == string(data), true)

	for script, interrupt := range map[string]func(*exec.Cmd, *os.File) int{
		"trap 'exit 11' INT; echo; while :; do sleep 0.1; done": func(command *exec.Cmd, _ *os.File) int {
			Check(t, command.Process.Signal(syscall.SIGINT))
			return 11
		},
		"yes": func(_ *exec.Cmd, output *os.File) int {
			Check(t, output.Close())
			return 141
		},
	} {
		command := yurt("run", "bash", "-c", script)
		output := Must(command.StdoutPipe())(t)
		Check(t, command.Start())
		Must(bufio.NewReader(output).ReadString('\n'))(t)
		want := interrupt(command, output.(*os.File))
		_ = command.Wait()
		Equal(t, "the exit code of "+script, command.ProcessState.ExitCode(), want)
	}
	wantOnlyTheWarmPool(t)
}

func TestTheSandboxCommands(t *testing.T) {
	id := outputOf(t, yurt("create", "--metadata", "made=by hand"))
	deleteLater(t, id)
	outputOf(t, yurt("exec", id, "--", "sh", "-c", "echo kept > file"))
	Equal(t, "the file", outputOf(t, yurt("exec", id, "--", "cat", "file")), "kept")
	Contains(t, "the table", outputOf(t, yurt("ls")), id+"  running")
	Contains(t, "the pools", outputOf(t, yurt("pool", "ls")), "base")

	// The exports are all that another machine would have.
	remote := exec.Command("sh", "-c", `eval "$("$0" env)" && YURT_STATE_DIR=/nonexistent exec "$0" ls --json -m "made=by hand"`, yurt().Path)
	remote.Env = yurt().Env
	var listed []api.Sandbox
	Check(t, json.Unmarshal([]byte(outputOf(t, remote)), &listed))
	if len(listed) != 1 || listed[0].ID != id {
		t.Errorf("the list is %+v", listed)
	}

	outputOf(t, yurt("rm", id))
	Contains(t, "the error afterwards", outcomeOf(t, yurt("exec", id, "--", "true")).stderr, "is deleted")
}

func TestDoctorNamesWhatIsMissingAndTheFix(t *testing.T) {
	awaitHealthy(t)
	Equal(t, "the exit code when all is well", outcomeOf(t, yurt("doctor")).code, 0)

	bare := yurt("doctor", "--json")
	// The stack's own copy has neither the driver nor the guest agent beside it.
	bare.Path = filepath.Join(local.Root, "bin", "yurt")
	result := outcomeOf(t, bare)
	Equal(t, "the exit code", result.code, 1)
	Contains(t, "the report", result.stdout, "run `make build`")
}

func TestACopyOfAStackCannotStopTheOriginal(t *testing.T) {
	dir, driverPID := t.TempDir(), pidOf(t, stack.Driver)
	Check(t, os.WriteFile(filepath.Join(dir, "stack.json"), Must(os.ReadFile(filepath.Join(stateDir(), "stack.json")))(t), 0o644))
	for _, command := range []string{"down", "up"} {
		Contains(t, "the error of "+command, outcomeOf(t, yurt(command, "--state-dir", dir)).stderr, "is a copy")
	}
	Equal(t, "the original's driver", pidOf(t, stack.Driver), driverPID)
}

func TestUpRefusesADirectoryThatIsNotItsOwn(t *testing.T) {
	dir := t.TempDir()
	Check(t, os.WriteFile(filepath.Join(dir, "thesis.txt"), nil, 0o600))
	Contains(t, "the error", outcomeOf(t, yurt("up", "--state-dir", dir)).stderr, "holds other files")
	Equal(t, "the files afterwards", len(Must(os.ReadDir(dir))(t)), 1)

	Check(t, os.WriteFile(filepath.Join(dir, "stack.json"), []byte(`{"version": 1}`), 0o644))
	Check(t, os.Chown(dir, owner, owner))
	Contains(t, "the error for another user's stack", outcomeOf(t, yurt("up", "--state-dir", dir)).stderr, "must belong to root")
}

func TestBenchTimesEachKindOfWorkAndLeavesOthersSandboxes(t *testing.T) {
	mine := create(t, api.CreateSandbox{})
	var report bench.Report
	Check(t, json.Unmarshal([]byte(outputOf(t, yurt("bench", "--rounds", "2", "--parts", "create", "--burst", "2", "--json"))), &report))
	Equal(t, "the hypervisor", report.Hypervisor, Hypervisor())
	Equal(t, "the host's CPUs", report.Hardware.CPUs, runtime.NumCPU())
	var timed []string
	for _, row := range report.Rows {
		timed = append(timed, fmt.Sprint(row.Samples, " of ", row.Work))
		Equal(t, "whether the percentiles rise from above 0", 0 < row.P50MS && row.P50MS <= row.P90MS && row.P90MS <= row.P99MS, true)
	}
	Equal(t, "what was timed", strings.Join(timed, ", "),
		"2 of warm create, 2 of warm create and first command, 2 of command in a running sandbox, 1 of burst of creates")
	for cause, args := range map[string][]string{
		`no part "creat"`: {"--parts", "creat"}, `no pool "absent"`: {"--pool", "absent"}, "keeps 2": {"--burst", "3"}, "from 1 to 1000": {"--rounds", "0"},
	} {
		Contains(t, "the refusal", outcomeOf(t, yurt(append([]string{"bench"}, args...)...)).stderr, cause)
	}
	Equal(t, "the other sandbox's answer", sh(t, mine.ID, "echo here"), "here")
	Check(t, client.DeleteSandbox(t.Context(), mine.ID))
	wantOnlyTheWarmPool(t)
}
