package setup

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"testing"
	"time"
)

func firecrackerFixture(t *testing.T, cpuFlags string, o *origin) *fixture {
	t.Helper()
	f := newFixture(t, catalogued("firecracker", o.release))
	f.write("/proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu "+cpuFlags+"\n", 0o444)
	return f
}

func TestOptionalFailureIsRememberedForADay(t *testing.T) {
	o := newOrigin(t, "a.tgz", nil, http.NotFound)
	f := firecrackerFixture(t, "vmx", o)
	note := f.failureNote(f.tools[0])

	must(t, f.setUp(Run))
	wantText(t, f.progress.String(), "sandboxes will use QEMU emulation", "404", "To retry, remove "+note)
	wantText(t, f.check(Run)[0].Fix, "remove "+note)
	if len(f.pending(Run)) > 0 {
		t.Error("still pending after the failure")
	}
	must(t, f.setUp(Run))
	o.wantRequests(t, 1)

	yesterday := time.Now().Add(-25 * time.Hour)
	must(t, os.Chtimes(note, yesterday, yesterday))
	must(t, f.setUp(Run))
	o.wantRequests(t, 2)

	must(t, os.Remove(note))
	must(t, f.setUp(Run))
	o.wantRequests(t, 3)
}

func TestFirecrackerIsFetchedOnlyWhereItCanRun(t *testing.T) {
	archive := tgzOf(t, member{name: "v1/firecracker"}, member{name: "v1/jailer"})
	for _, tc := range []struct {
		flags       string
		purpose     Purpose
		noDownloads bool
		want        bool
	}{
		{"vmx", Run, false, true},
		{"svm", Run, false, true},
		{"svm_lock", Run, false, false},
		{"", Bench, false, false},
		{"", Test, false, true},
		{"vmx", Test, true, false},
	} {
		f := firecrackerFixture(t, tc.flags, newOrigin(t, "a.tgz", archive, serve(archive), "firecracker", "jailer"))
		f.noDownloads = tc.noDownloads
		pending := len(f.pending(tc.purpose)) > 0
		must(t, f.setUp(tc.purpose))
		if installed := f.locateAll(f.tools[0]) == nil; pending != tc.want || installed != tc.want {
			t.Errorf("%+v: pending %t, installed %t", tc, pending, installed)
		}
	}
}

func TestOptionalToolDoesNotDemandRoot(t *testing.T) {
	f := firecrackerFixture(t, "vmx", newOrigin(t, "a.tgz", nil, http.NotFound))
	f.privileged = false
	must(t, f.setUp(Run))
	wantText(t, f.progress.String(), "QEMU emulation", "needs root")
}

func TestInterruptionIsNotRememberedAsFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f := firecrackerFixture(t, "vmx", newOrigin(t, "a.tgz", nil, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	if err := f.install(ctx, Run, io.Discard); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want cancellation", err)
	}
	f.wantNothingInstalled()
}
