package slot

import (
	"strconv"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// asContainer leaves the commands' cgroup for one at the top, as Docker's processes do.
const asContainer = "mkdir -p /sys/fs/cgroup/runtime; echo 0 >/sys/fs/cgroup/runtime/cgroup.procs; "

func TestTheAgentAnswersAWorkloadThatTakesEverything(t *testing.T) {
	skipWhenNested(t)
	m := open(t, cloneGolden(t))
	s := startClaimed(t, m, "greedy")
	guest, step := guestOf(t, s), int64(0)
	usage := func(t *testing.T) agent.Usage { return Must(guest.Usage(t.Context()))(t) }
	// hog calls during once the script has printed, then pauses and wakes the guest, and kills the script.
	hog := func(t *testing.T, script string, during func()) {
		start := shellStart(script)
		ended := Must(guest.Start(t.Context(), start, nil, agent.Stream{Output: func(output agent.Output) error {
			Equal(t, "what it printed", string(output.Data), "ready\n")
			during()
			step += 2
			Check(t, m.SetPaused(t.Context(), hostapi.Pause{Sandbox: s.Sandbox(), Step: step, Paused: true}))
			Equal(t, "whether it froze", s.rest.Frozen, true)
			Check(t, m.SetPaused(t.Context(), hostapi.Pause{Sandbox: s.Sandbox(), Step: step + 1}))
			return guest.Signal(t.Context(), agent.Signal{ID: start.ID, Number: agent.SIGKILL})
		}}))(t)
		Equal(t, "how it ended", ended.Reason, agent.Signaled)
	}

	t.Run("CPU", func(t *testing.T) {
		hog(t, "mkfifo /go; exec 3<>/go; for i in {1..40}; do { read -n 1 <&3; while :; do :; done; } & done; printf %40s >&3; echo ready; wait", func() {
			// As one process among forty it would get 2%.
			share := sh(t, s, `TIMEFORMAT=%P; { time for ((i = 0; i < 3000; i++)); do :; done; } 2>&1`)
			if Must(strconv.ParseFloat(share, 64))(t) < 20 {
				t.Errorf("another command got %s%% of the processor", share)
			}
		})
	})

	t.Run("process ids", func(t *testing.T) {
		hog(t, `exec python3 -ISc "
import _thread as t
t.stack_size(32768); held = t.allocate_lock(); held.acquire()
try:
    while True: t.start_new_thread(held.acquire, ())
except RuntimeError:
    import posix; posix.write(1, b'ready\n'); held.acquire()"`, func() {
			full := usage(t)
			Equal(t, "the tasks", full.Tasks, full.TaskLimit)
			_, err := guest.Start(t.Context(), shellStart("true"), nil, agent.Stream{})
			Equal(t, "whether another command is told why it cannot start", agent.HasCode(err, agent.CodeTooManyCommands), true)
		})
	})

	t.Run("memory, from a container", func(t *testing.T) {
		r := execute(t, s, agent.Start{Shell: asContainer + "exec dd if=/dev/zero of=/dev/null bs=130M count=1"}, nil)
		Equal(t, "its exit code", r.ExitCode, 128+agent.SIGKILL)
		Equal(t, "the kills", usage(t).OOMKills, 1)
		Equal(t, "whose limit it met", sh(t, s, "dmesg | grep -o 'constraint=[A-Z_]*'"), "constraint=CONSTRAINT_MEMCG")
	})

	t.Run("memory that no kill gives back", func(t *testing.T) {
		Equal(t, "a command with /dev/shm full", sh(t, s, "fallocate -l $(df -B1 --output=size /dev/shm | tail -n 1) /dev/shm/all; rm /dev/shm/all; echo ran"), "ran")
		r := execute(t, s, agent.Start{Shell: "mount -o remount,size=1G /dev/shm; exec dd if=/dev/zero of=/dev/shm/all bs=64K"}, nil)
		Equal(t, "the reason", r.Reason, agent.OOM)
		if full := usage(t); full.MemoryBytes < full.MemoryLimitBytes/10*9 {
			t.Errorf("the usage is %+v", full)
		}
		if Soak() {
			// With no room for its own pages, it would run for ever and never be killed.
			r := execute(t, s, agent.Start{Shell: "head -c 3M /dev/zero", Timeout: time.Minute}, nil)
			Equal(t, "the reason of one that thrashes", r.Reason, agent.OOM)
		}
		Must(guest.File(t.Context(), agent.File{Verb: agent.FileRemove, Path: []byte("/dev/shm/all")}, nil, agent.Stream{}))(t)
		Equal(t, "the output afterwards", sh(t, s, "echo alive"), "alive")
	})
}
