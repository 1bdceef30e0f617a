package slot

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func shellStart(script string) agent.Start {
	return agent.Start{ID: rand.Text(), Shell: script, Follow: true}
}

func TestTheInitramfsStaysClearOfTheACPITables(t *testing.T) {
	Equal(t, "its bytes beyond a whole page", Must(os.Stat(filepath.Join(golden.Boot(), vmm.InitramfsFile)))(t).Size()%4096, 0)
}

func TestGuest(t *testing.T) {
	s := startClaimed(t, open(t, cloneGolden(t)), "guest")
	guest := guestOf(t, s)

	t.Run("has the size asked for", func(t *testing.T) {
		var cpus, memoryKB, diskKB int
		Must(fmt.Sscan(sh(t, s, `nproc; sed -n 's/MemTotal://p' /proc/meminfo | tr -d kB; df --output=size / | tail -n 1`), &cpus, &memoryKB, &diskKB))(t)
		if cpus != 1 || memoryKB < 128<<10 || memoryKB > 192<<10 || diskKB < 1900<<10 || diskKB > 2048<<10 {
			t.Errorf("got %d CPUs, %d KiB of memory and %d KiB of disk", cpus, memoryKB, diskKB)
		}
	})

	t.Run("passes any bytes through, on both streams", func(t *testing.T) {
		data := randomBytes(300 << 10)
		r := execute(t, s, agent.Start{Shell: "tee /dev/stderr; exit 7"}, data)
		Equal(t, "the exit code", r.ExitCode, 7)
		Equal(t, "whether stdout matches", bytes.Equal(r.stdout.Bytes(), data), true)
		Equal(t, "whether stderr matches", bytes.Equal(r.stderr.Bytes(), data), true)
	})

	t.Run("keeps what it writes to disk", func(t *testing.T) {
		Equal(t, "the file", sh(t, s, "echo kept > /file; sync; echo 3 > /proc/sys/vm/drop_caches; cat /file"), "kept")
	})

	t.Run("runs a command once however often it is asked", func(t *testing.T) {
		start := shellStart("echo x >> /count; cat /count")
		for range 2 {
			r := &result{}
			Must(guest.Start(t.Context(), start, nil, r.stream()))(t)
			Equal(t, "the output", r.stdout.String(), "x\n")
		}
	})

	t.Run("ends the whole tree on a kill", func(t *testing.T) {
		start := shellStart("(setsid sleep 7001 &); trap '' TERM; echo ready; sleep 7002")
		status := Must(guest.Start(t.Context(), start, nil, agent.Stream{Output: func(agent.Output) error {
			return guest.Signal(t.Context(), agent.Signal{ID: start.ID, Number: agent.SIGKILL})
		}}))(t)
		Equal(t, "the reason", status.Reason, agent.Signaled)
		Equal(t, "the survivors", sh(t, s, "pgrep -fc '^(setsid )?sleep 700' || true"), "0")
	})

	t.Run("tells a timeout from a failure", func(t *testing.T) {
		r := execute(t, s, agent.Start{Argv: []string{"sleep", "7000"}, Timeout: 100 * time.Millisecond}, nil)
		Equal(t, "the reason", r.Reason, agent.TimedOut)
	})

	t.Run("gives a terminal", func(t *testing.T) {
		start, r := shellStart("read line; tty; stty size; echo got $line"), &result{}
		start.Terminal = true
		stream := r.stream()
		stream.Started = func(agent.Status) error {
			return errors.Join(
				guest.Resize(t.Context(), agent.Resize{ID: start.ID, Rows: 31, Columns: 101}),
				guest.Input(t.Context(), agent.Input{ID: start.ID}, []byte("typed\n")))
		}
		Must(guest.Start(t.Context(), start, nil, stream))(t)
		for _, want := range []string{"/dev/pts/", "31 101", "got typed"} {
			Contains(t, "the terminal's output", r.stdout.String(), want)
		}
	})

	t.Run("survives a workload that removes its cgroups", func(t *testing.T) {
		for range 3 {
			sh(t, s, "sleep 0.1; rmdir /sys/fs/cgroup/commands/*/ 2>/dev/null; true")
		}
	})

	t.Run("ends a fork bomb at its timeout", func(t *testing.T) {
		r := execute(t, s, agent.Start{Shell: "exec 2>/dev/null; bomb() { bomb | bomb & }; bomb; while :; do :; done", Timeout: 5 * time.Second}, nil)
		Equal(t, "the reason", r.Reason, agent.TimedOut)
		sh(t, s, "until [ $(pgrep -c bash) -le 2 ]; do :; done")
	})

	t.Run("survives root's signals to PID 1", func(t *testing.T) {
		sh(t, s, "for signal in TERM INT QUIT HUP ABRT KILL USR1; do kill -$signal 1; done")
		Equal(t, "the output afterwards", sh(t, s, "echo alive"), "alive")
	})

	t.Run("does not take calls from its own users", func(t *testing.T) {
		// An empty request is answered with an error frame if it is read at all.
		script := fmt.Sprintf(`exec 3<>/dev/tcp/%s/%d; trap '' PIPE; printf '\1\0\0\0\6\0\0\0\2{}' >&3; head -c 1 <&3 | wc -c`, agent.GuestIP, agent.Port)
		r := execute(t, s, agent.Start{Shell: script, User: "user"}, nil)
		Equal(t, "the bytes answered", strings.TrimSpace(r.stdout.String()), "0")
	})
}

func TestAGuestThatPanicsEndsItsSlotAndKeepsItsDisk(t *testing.T) {
	m := open(t, cloneGolden(t))
	s := startClaimed(t, m, "doomed")
	if _, err := guestOf(t, s).Start(t.Context(), shellStart("echo c > /proc/sysrq-trigger"), nil, agent.Stream{}); err == nil {
		t.Error("the command that ended the VM succeeded")
	}
	<-s.Done()
	Equal(t, "whether it is a fault", s.Exit().Fault, true)
	Contains(t, "the reason", s.Exit().Reason, "Kernel panic")
	Check(t, s.Discard())
	wantDisk(t, s)
}
