package setup

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"testing"
)

// The third argument after "create" is the prefix.
const condaProvidesNomad = `provide "${4#"$root"}/bin/nomad"; chmod -R go= "$4"`

func TestNothingMissingDoesNothing(t *testing.T) {
	f := newFixture(t, catalogued("nomad"), catalogued("runc"))
	f.privileged = false
	f.program("/path/nomad", "")
	f.program("/path/micromamba", "")
	must(t, f.setUp(Run))
	wantAbsent(t, f.toolsDir)
	if output := f.calls() + f.progress.String(); output != "" {
		t.Errorf("ran or printed %q", output)
	}
	wantError(t, f.setUp(Bench), "runc", "needs root")
}

func TestCondaComesBeforeTheRelease(t *testing.T) {
	o := nomadOrigin(t)
	f := newFixture(t, catalogued("nomad", o.release))
	f.program("/path/micromamba", condaProvidesNomad)
	must(t, f.setUp(Run))
	f.wantFound("nomad", f.binDir()+"/nomad")
	wantText(t, f.calls(), "--override-channels -c conda-forge nomad=1.11.3")
	o.wantRequests(t, 0)
}

func TestFailedRouteFallsThrough(t *testing.T) {
	for name, script := range map[string]string{
		"fails half way":   condaProvidesNomad + "; exit 1",
		"installs nothing": `mkdir "$4"`,
	} {
		t.Run(name, func(t *testing.T) {
			o := nomadOrigin(t)
			f := newFixture(t, catalogued("nomad", o.release))
			f.program("/path/micromamba", script)
			must(t, f.setUp(Run))
			f.wantFound("nomad", f.binDir()+"/nomad")
			wantAbsent(t, f.toolsDir+"/conda/nomad")
			o.wantRequests(t, 1)
		})
	}
}

func TestErrorNamesEveryRouteAndOtherToolsStillInstall(t *testing.T) {
	gone := newOrigin(t, "a.zip", nil, http.NotFound)
	f := newFixture(t, catalogued("postgresql", gone.release), catalogued("nomad", nomadOrigin(t).release))
	f.program("/path/apt-get", `[ "$1" = update ] || { echo "E: no such package"; exit 100; }`)
	wantError(t, f.setUp(Run),
		"install postgresql",
		"apt (postgresql): apt-get: exit status 100", "E: no such package",
		"conda-forge (postgresql): micromamba is not installed",
		gone.release.url+": the server answered 404",
	)
	f.wantFound("nomad", f.binDir()+"/nomad")
}

func TestUnreachableToolsDirIsRefusedBeforeDownloading(t *testing.T) {
	o := nomadOrigin(t)
	f := newFixture(t, catalogued("nomad", o.release))
	must(t, os.Mkdir(f.system("/opt"), 0o700))
	wantError(t, f.setUp(Run), "YURT_TOOLS_DIR")
	o.wantRequests(t, 0)
}

// onProgress calls itself for each progress line.
type onProgress func()

func (f onProgress) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestInstallWaitsForTheLock(t *testing.T) {
	o := nomadOrigin(t)
	f := newFixture(t, catalogued("nomad", o.release))
	unlock, err := (&installer{machine: f.machine}).openToolsDir(t.Context())
	must(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := f.install(ctx, Run, onProgress(cancel)); !errors.Is(err, context.Canceled) {
		t.Fatalf("cancelled while waiting: got %v", err)
	}

	must(t, f.install(t.Context(), Run, onProgress(func() {
		f.program("/opt/yurt/tools/bin/nomad", "")
		unlock()
	})))
	o.wantRequests(t, 0)
}

func TestConcurrentInstallsDownloadOnce(t *testing.T) {
	o := nomadOrigin(t)
	f := newFixture(t, catalogued("nomad", o.release))
	results := make(chan error, 4)
	for range cap(results) {
		go func() { results <- f.install(t.Context(), Run, io.Discard) }()
	}
	for range cap(results) {
		must(t, <-results)
	}
	o.wantRequests(t, 1)
}
