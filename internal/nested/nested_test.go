package nested

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
)

const inspect = `
printf '[%s]' "$@" "$AWKWARD" "$(pwd)"; echo
true </dev/kvm </dev/net/tun
stat -f -c %T /sys/fs/cgroup/ "$TMPDIR"
cat file; echo changed >file; touch added; cat file >/dev/stderr
exit 42`

func TestRun(t *testing.T) {
	awkward := "it's \"$HOME\" `id` \\ *\n\xff\té=1"
	for version, cgroupFS := range map[int]string{1: "tmpfs", 2: "cgroup2fs"} {
		t.Run(fmt.Sprint("cgroup v", version), func(t *testing.T) {
			dir := t.TempDir()
			file := filepath.Join(dir, "file")
			if err := os.WriteFile(file, []byte("original\n"), 0o600); err != nil {
				t.Fatal(err)
			}

			var output bytes.Buffer
			opts := Options{CgroupVersion: version, MemoryMB: 512, Env: []string{"AWKWARD=" + awkward}, Dir: dir, Output: &output}
			code, err := Run(t.Context(), opts, "sh", "-ec", inspect, "sh", awkward, "", "--")
			if err != nil || code != 42 {
				t.Errorf("got %d, %v; want 42", code, err)
			}
			// A first run also reports on fetching the kernel.
			want := fmt.Sprintf("[%s][][--][%[1]s][%s]\n%s\nbtrfs\noriginal\nchanged\n", awkward, dir, cgroupFS)
			if !strings.HasSuffix(output.String(), want) {
				t.Errorf("got output %q, want %q", &output, want)
			}

			content, _ := os.ReadFile(file)
			if entries, _ := os.ReadDir(dir); len(entries) != 1 || string(content) != "original\n" {
				t.Errorf("the host's files changed: %v, %q", entries, content)
			}
		})
	}
}

type cancelOn struct {
	text   string
	cancel func()
}

func (c cancelOn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(c.text)) {
		c.cancel()
	}
	return len(p), nil
}

func TestCancellationEndsTheMachine(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Run(ctx, Options{MemoryMB: 512, Output: cancelOn{"!", cancel}}, "sh", "-c", "echo !; tail -f /dev/null")
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want cancellation", err)
	}
	if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); !errors.Is(err, syscall.ECHILD) {
		t.Errorf("a child process is left: wait gave %v", err)
	}
}

func TestBootFailureShowsTheConsole(t *testing.T) {
	_, err := Run(t.Context(), Options{MemoryMB: 512, Dir: "/no/such/directory"}, "true")
	if err == nil || !strings.Contains(err.Error(), "can't cd to /no/such/directory") {
		t.Errorf("got %v", err)
	}
}

func TestRunRefusesWhatCannotArriveIntact(t *testing.T) {
	for want, tc := range map[string]struct {
		opts Options
		argv []string
	}{
		"no command":       {},
		"NUL":              {argv: []string{"echo", "a\x00b"}},
		"NAME=value":       {Options{Env: []string{"NAME"}}, []string{"true"}},
		"cgroup version 3": {Options{CgroupVersion: 3}, []string{"true"}},
	} {
		if _, err := Run(t.Context(), tc.opts, tc.argv...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestEndMarkerSurvivesSplitReads(t *testing.T) {
	const marker, lookalike = "\xffEND", "a\xffEN\xff"
	var output bytes.Buffer
	code, err := copyUntilExit(&output, iotest.OneByteReader(strings.NewReader(lookalike+marker+"137late")), marker)
	if code != 137 || err != nil || output.String() != lookalike {
		t.Errorf("got %d, %v, %q", code, err, &output)
	}
	if _, err := copyUntilExit(&output, strings.NewReader(marker+"13"), marker); !errors.Is(err, errStopped) {
		t.Errorf("a cut-off exit code gave %v", err)
	}
}
