// Package testenv holds what the tests that start real VMs have in common.
package testenv

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api/task"
)

// Patience bounds every wait. It is far above what an emulated host needs, so
// reaching it means that the event is not coming.
const Patience = 3 * time.Minute

// Hypervisor is the one under test. The nested host sets it to Firecracker.
func Hypervisor() string { return cmp.Or(os.Getenv("YURT_TEST_HYPERVISOR"), task.QEMU) }

// Soak reports whether the tests should go to their full length.
func Soak() bool { return os.Getenv("YURT_TEST_SOAK") != "" }

// SoakOnly skips a test that is too long for `make test`. The Makefile's soak target must name it.
func SoakOnly(t testing.TB) {
	t.Helper()
	if !Soak() {
		t.Skip("`make soak` runs this")
	}
}

// Rounds is how often a test repeats its work: full times in a soak, and otherwise short.
func Rounds(short, full int) int {
	if Soak() {
		return full
	}
	return short
}

// Root is the checkout's top directory.
func Root() string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// BinDir holds the built programs under test.
func BinDir() string { return cmp.Or(os.Getenv("YURT_TEST_BIN"), filepath.Join(Root(), "bin")) }

// TempDir makes a directory for disk images, which /tmp may hold in memory.
func TempDir(prefix string) (string, error) {
	return os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), prefix)
}

// Require fails unless real VMs can be started.
func Require() error {
	if _, err := os.Stat(filepath.Join(BinDir(), "yurt-guest")); err != nil || os.Geteuid() != 0 {
		return fmt.Errorf("these tests need root and the programs in %s; run them with `make test`", BinDir())
	}
	return nil
}

// Eventually waits until check passes, and fails the test with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(20*time.Millisecond + time.Since(began)/20) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > Patience {
			t.Fatal(err)
		}
	}
}

// Must fails the test on an error: use it as Must(f())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal reports a difference, and lets the test go on.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.500s, want %.500s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

// Contains reports text that lacks part, and lets the test go on.
func Contains(t testing.TB, what, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%s is %.2000q, want it to contain %q", what, text, part)
	}
}

// Status returns a field of a process's or thread's status file, or "".
func Status(procDir, field string) string {
	text, _ := os.ReadFile(filepath.Join(procDir, "status"))
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.Join(strings.Fields(value), " ")
		}
	}
	return ""
}

// ProcessesOf lists the living processes of count user ids from first.
func ProcessesOf(first, count int) (pids []int) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		owner, _, _ := strings.Cut(Status(dir, "Uid"), " ")
		uid, _ := strconv.Atoi(owner)
		if uid >= first && uid < first+count && !strings.HasPrefix(Status(dir, "State"), "Z") {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			pids = append(pids, pid)
		}
	}
	return pids
}
