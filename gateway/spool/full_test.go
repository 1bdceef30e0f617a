package spool

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAFullDiskLeavesNoPileOfEmptyFiles(t *testing.T) {
	// A limit on file size stands for the full disk. It binds a whole process.
	const child = "YURT_TEST_FULL_DISK"
	if os.Getenv(child) == "" {
		command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		command.Env = append(os.Environ(), child+"=1")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	dir := t.TempDir()
	s := Must(Open(dir, DefaultLimits))(t)
	add(t, s, "1")
	var usual unix.Rlimit
	Check(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	Check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Max: usual.Max}))
	for range 10 {
		Equal(t, "an event being kept", s.Append(api.AuditEvent{Sandbox: "a"}) == nil, false)
	}
	Check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &usual))
	Equal(t, "the files", len(segmentFiles(t, dir)), 2)
	add(t, s, "2")
	Equal(t, "the events", drain(t, s), "1 2")
}
