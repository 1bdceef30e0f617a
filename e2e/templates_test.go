package e2e_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// deleteBuilt removes a template, or with "" a version, and the cache.
func deleteBuilt(t testing.TB, template, version string) {
	ctx := context.Background()
	if template != "" {
		Check(t, client.DeleteTemplate(ctx, template))
	} else {
		Check(t, client.DeleteBuild(ctx, version))
	}
	Check(t, client.ClearBuildCache(ctx))
}

func folderOf(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		Check(t, errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755), os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644)))
	}
	return dir
}

// buildWithCLI returns the version, and the log.
func buildWithCLI(t testing.TB, args ...string) (version, log string) {
	t.Helper()
	result := outcomeOf(t, yurt(append([]string{"template", "build"}, args...)...))
	if result.code != 0 {
		t.Fatalf("the build failed:\n%s", result.stderr)
	}
	_, version, _ = strings.Cut(strings.TrimSpace(result.stdout), "@")
	return version, result.stderr
}

func build(t testing.TB, request api.BuildTemplate) (_ api.Build, log string) {
	t.Helper()
	var text bytes.Buffer
	ended := Must(client.FollowBuild(t.Context(), Must(client.BuildTemplate(t.Context(), request))(t).ID, &text))(t)
	return ended, text.String()
}

func pushBusybox(t testing.TB) {
	pushImage(t, "busybox:1", "amd64", v1.Config{Env: []string{"PATH=/bin"}}, busyboxLayer(t))
}

const webDockerfile = `FROM images.test/busybox:1
ENV GREETING="hello there"
WORKDIR /srv
RUN wget -qO allowed http://build.test/ && ! wget -qO denied http://forbidden.test/ && head -c 9 /dev/urandom | base64 >built
COPY --chown=app:app site/ ./
USER app
HEALTHCHECK CMD wget -qO- http://127.0.0.1:8080/page
CMD sleep 1; exec httpd -f -p 127.0.0.1:8080
`

func TestATemplateIsBuiltFromADockerfile(t *testing.T) {
	t.Parallel()
	pushBusybox(t)
	dir := folderOf(t, map[string]string{"Dockerfile": webDockerfile, ".dockerignore": "**/*.key\n", "site/page": "first", "site/é dir/a b": "x", "site/private.key": "x"})
	version, log := buildWithCLI(t, "web", dir, "--allow", "build.test", "--timeout", "2h")
	t.Cleanup(func() { deleteBuilt(t, "web", "") })
	Contains(t, "the log", log, "403")

	sandbox := create(t, api.CreateSandbox{Template: "web"})
	Equal(t, "its template", sandbox.Template+" "+sandbox.TemplateVersion, "web:latest "+version)
	Equal(t, "what its first command finds", sh(t, sandbox.ID, `echo $(wget -qO- http://127.0.0.1:8080/page) $GREETING $(id -un) $PWD $(cat allowed) $(stat -c %U:%G page) */* *.key`),
		"first hello there app /srv hello from build.test app:app é dir/a b *.key")
	Equal(t, "its network", sandbox.Network == nil, true)
	written := Must(client.WriteFile(t.Context(), sandbox.ID, api.Place{Path: "note"}, "", strings.NewReader("x")))(t)
	Equal(t, "where a file goes, and whose it is", written.Path+" "+written.Owner, "/srv/note app")
	Must(client.RebootSandbox(t.Context(), sandbox.ID, api.Reboot{}))(t)
	Equal(t, "what a command finds after a reboot", sh(t, sandbox.ID, `echo $(cat note) $GREETING $(id -un) $PWD`), "x hello there app /srv")
	Eventually(t, func() error {
		if left := Must(client.Sandboxes(t.Context(), api.SandboxFilter{Metadata: map[string]string{"yurt.build": version}}))(t).Items; len(left) > 0 {
			return fmt.Errorf("the build left %+v", left)
		}
		return nil
	})
}

func TestVersionsTagsAndPools(t *testing.T) {
	pushBusybox(t)
	dir := folderOf(t, map[string]string{"Dockerfile": webDockerfile, "site/page": "first", "unused": "1"})
	first, _ := buildWithCLI(t, "site:prod", dir, "--allow", "build.test", "--memory-mb", "128", "--ready-port", "8080")
	t.Cleanup(func() { deleteBuilt(t, "site", "") })
	const show = "echo $(wget -qO- http://127.0.0.1:8080/page) $(cat built)"
	before := sh(t, create(t, api.CreateSandbox{Template: "site:prod"}).ID, show)

	runPool(t, poolJob(t), "site", "template=default/default/site:prod", "warm=1", "memory_mb=128")
	purgeLater(t, "yurt-pool-site")
	primed := func(other string) (snapshot string) {
		Eventually(t, func() error {
			for _, slot := range Must(driver().Inventory(t.Context(), 0))(t).Slots {
				if snapshot = slot.Primed; slot.Pool == "site" && slot.State == hostapi.SlotWarm && snapshot != other {
					return nil
				}
			}
			return errors.New("no slot has been primed")
		})
		return snapshot
	}
	firstBase := primed("")

	Check(t, os.WriteFile(filepath.Join(dir, "site", "page"), []byte("second"), 0o644))
	second, log := buildWithCLI(t, "site:next", dir, "--allow", "build.test", "--memory-mb", "128")
	Equal(t, "the steps that were cached", strings.Count(log, "(cached)"), 3)
	outputOf(t, yurt("template", "tag", "site:next", "prod"))
	primed(firstBase)
	// The driver finds the waiting VM again.
	kill(t, pidOf(t, stack.Driver))
	awaitHealthy(t)
	waiting := ProcessesOf(local.FirstUID(), 8000)
	pooled := create(t, api.CreateSandbox{Template: "site:prod"})
	_, pid := slotOf(t, pooled.ID)
	Equal(t, "its pool and version, and whether its VM was waiting", fmt.Sprint(pooled.Pool, pooled.TemplateVersion, slices.Contains(waiting, pid)), fmt.Sprint("site", second, true))
	Equal(t, "what it has", sh(t, pooled.ID, show+" $(hostname)"), strings.Replace(before, "first", "second", 1)+" "+pooled.ID)

	t.Run("an old version is as it was, at any size", func(t *testing.T) {
		larger := create(t, api.CreateSandbox{Template: "site@" + first, Resources: api.Resources{VCPUs: 2}})
		Equal(t, "what it has", sh(t, larger.ID, show+" $(nproc)"), before+" 2")
		_, err := client.CreateSandbox(t.Context(), api.CreateSandbox{Template: "site@" + first, Resources: api.Resources{DiskMB: 1024}})
		wantProblem(t, err, api.CodeInvalidRequest, "cannot shrink")
	})

	t.Run("a snapshot becomes a template with its memory", func(t *testing.T) {
		sh(t, pooled.ID, "echo remembered >/dev/shm/note")
		snapshot := Must(client.CreateSnapshot(t.Context(), pooled.ID, api.CreateSnapshot{}))(t).ID
		buildWithCLI(t, "site:live", "--snapshot", snapshot)
		Check(t, client.DeleteSnapshot(t.Context(), snapshot))
		Equal(t, "what it has", sh(t, create(t, api.CreateSandbox{Template: "site:live"}).ID, "echo $(cat /dev/shm/note) $(id -un)"), "remembered app")
	})

	t.Run("another project has none of it", func(t *testing.T) {
		other := newTenant(t, "default", "stranger", false)
		for request, code := range map[*api.CreateSandbox]api.Code{
			{Template: "site:prod"}: api.CodeTemplateNotFound, {Template: "default/default/site:prod"}: api.CodeTemplateNotFound,
			{Template: "site@" + first}: api.CodeTemplateNotFound, {Pool: "site"}: api.CodePoolNotFound,
		} {
			_, err := other.CreateSandbox(t.Context(), *request)
			Equal(t, fmt.Sprintf("the answer to %+v", request), api.CodeOf(err), code)
		}
		Equal(t, "whether it sees the pool", slices.ContainsFunc(Must(other.Pools(t.Context()))(t), func(p api.Pool) bool { return p.Name == "site" }), false)
	})

	t.Run("a tagged version stays, and a sandbox outlives its template", func(t *testing.T) {
		wantProblem(t, client.DeleteBuild(t.Context(), second), api.CodeTemplateInUse, "has a tag")
		outputOf(t, yurt("template", "rm", "site:prod", "site:next", "site@"+second, "site@"+first))
		_, err := client.CreateSandbox(t.Context(), api.CreateSandbox{Template: "site:prod"})
		wantProblem(t, err, api.CodeTemplateNotFound, "site:live")
		Contains(t, "the pools", outputOf(t, yurt("pool", "ls")), `there is no template "site:prod"`)
		awaitPool(t, "site", func(pool api.Pool) bool { return pool.Warm == 0 })
		suspend(t, pooled.ID)
		emptyCache(t)
		Contains(t, "what it has", sh(t, pooled.ID, show), "second")
	})
}

const stagesDockerfile = `ARG BASE
FROM ${BASE} AS tools
RUN <<END
mkdir -p /out/lib && echo one >/out/lib/one.so && echo two >/out/lib/two.so && echo tool >/out/tool
(sleep 2; touch /out/late) &
END
FROM yurt/base AS unused
RUN false
FROM yurt/base
COPY --from=tools /out/lib/*.so /lib/plugins/
COPY --from=tools --chmod=700 /out/tool /opt/renamed
COPY --from=tools / /opt/all
ARG TARGETARCH
COPY <<END /opt/inline
from $TARGETARCH
END
RUN echo waiting; until curl -s http://gate.test/ | grep -q open; do sleep 0.2; done
`

func TestABuildOfStagesSurvivesItsControlPlane(t *testing.T) {
	SoakOnly(t)
	pushBusybox(t)
	id := Must(client.BuildTemplate(t.Context(), api.BuildTemplate{
		Name: "stages", Dockerfile: stagesDockerfile, Args: map[string]string{"BASE": "images.test/busybox:1"},
		Network: new(allowing("gate.test")),
	}))(t).ID
	t.Cleanup(func() { deleteBuilt(t, "stages", "") })
	var log bytes.Buffer
	ended := make(chan error, 1)
	go func() { _, err := client.FollowBuild(t.Context(), id, &log); ended <- err }()
	Eventually(t, func() error {
		if len(world.Got("gate.test")) == 0 {
			return fmt.Errorf("the last step has not begun: %+v", Must(client.Build(t.Context(), id))(t))
		}
		return nil
	})
	kill(t, pidOf(t, stack.Control))
	world.Serve("gate.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "open") }))
	Check(t, <-ended)
	_, after, _ := strings.Cut(log.String(), "The build was interrupted")
	if strings.Count(after, "(cached)") != 6 || !strings.HasSuffix(after, "Ready\n") {
		t.Fatalf("the log is:\n%s", &log)
	}
	Equal(t, "what it has", sh(t, create(t, api.CreateSandbox{Template: "stages"}).ID, "echo /usr/lib/plugins/* /opt/all/out/* /opt/all/p* $(stat -c %a /opt/renamed) $(cat /opt/renamed /opt/inline)"),
		"/usr/lib/plugins/one.so /usr/lib/plugins/two.so /opt/all/out/lib /opt/all/out/tool /opt/all/p* 700 tool from amd64")
}

func TestABadBuildNamesItsCause(t *testing.T) {
	t.Parallel()
	t.Cleanup(func() { deleteBuilt(t, "bad", "") })
	for cause, request := range map[string]api.BuildTemplate{
		"line 2: RUN --mount is not supported": {Dockerfile: "FROM yurt/base\nRUN --mount=type=cache,target=/x true"},
		"give one of":                          {Dockerfile: "FROM scratch", Image: "x"},
		"choose another name":                  {Name: "base", Image: "x"},
		`the tag "A"`:                          {Image: "x", Tags: []string{"A"}},
		"has no context":                       {Dockerfile: "FROM scratch", Context: "x1"},
	} {
		if request.Name == "" {
			request.Name = "bad"
		}
		_, err := client.BuildTemplate(t.Context(), request)
		Contains(t, "the refusal", fmt.Sprint(err), cause)
	}
	notTar := Must(client.UploadBuildContext(t.Context(), strings.NewReader("not a tar")))(t).ID
	for cause, request := range map[string]api.BuildTemplate{
		"line 3: the command exited with 7, in a build that has no network; its output ended with: oh no": {Dockerfile: "FROM yurt/base\n\nRUN echo oh no >&2; exit 7"},
		`line 2: the build's context has no "absent"`:                                                     {Dockerfile: "FROM yurt/base\nCOPY absent /"},
		"the context is not a tar":        {Dockerfile: "FROM yurt/base", Context: notTar},
		`there is no template "absent"`:   {Dockerfile: "FROM yurt/absent"},
		`no user "nemo"`:                  {Dockerfile: "FROM yurt/base\nUSER nemo"},
		"it took more than 1s":            {Dockerfile: "FROM yurt/base\nRUN sleep 7000", TimeoutSeconds: 1},
		"the start command exited with 3": {Dockerfile: "FROM yurt/base", StartCommand: "exit 3", ReadyCommand: "false"},
	} {
		request.Name = "bad"
		ended, log := build(t, request)
		Equal(t, "the state", ended.State, api.BuildFailed)
		Contains(t, "the error", ended.Error, cause)
		Contains(t, "the log", log, cause)
	}

	running := Must(client.BuildTemplate(t.Context(), api.BuildTemplate{Name: "bad", Dockerfile: "FROM yurt/base\nRUN sleep 7000"}))(t).ID
	Equal(t, "what a cancel prints", outputOf(t, yurt("template", "cancel", running)), "cancelled")
	Equal(t, "the state that a follower sees", Must(client.FollowBuild(t.Context(), running, io.Discard))(t).State, api.BuildCancelled)
	_, err := client.Template(t.Context(), "bad")
	wantProblem(t, err, api.CodeTemplateNotFound, `"bad"`)
}
