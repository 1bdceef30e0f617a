package e2e_test

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/e2b"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// sdkEnv has the SDKs use this key.
func (h holder) sdkEnv(more ...string) []string {
	return append(more, "E2B_API_KEY="+api.E2BKey(h.Key))
}

// callWith sends a key or a token to one of E2B's routes, or nothing to a whole URL.
func callWith(t testing.TB, secret, method, path, body string) *http.Response {
	t.Helper()
	return visit(t, method, access.URL+strings.TrimPrefix(path, access.URL), strings.NewReader(body), "Authorization", "Bearer "+secret)
}

func wantAnswer(t testing.TB, response *http.Response, status int, part string) {
	t.Helper()
	what, body := response.Request.Method+" "+response.Request.URL.Path, string(Must(io.ReadAll(response.Body))(t))
	Equal(t, "the status of "+what+", with "+body, response.StatusCode, status)
	Contains(t, "the answer to "+what, body, part)
}

// templateProject is one whose templates and cache go with the test.
func templateProject(t testing.TB, name string) holder {
	h := newProject(t, "e2b-templates", name)
	t.Cleanup(func() {
		ctx := context.Background()
		for _, template := range Must(h.Templates(ctx))(t) {
			if !template.Shared {
				Check(t, h.DeleteTemplate(ctx, template.Name))
			}
		}
		Check(t, h.ClearBuildCache(ctx))
	})
	return h
}

func TestE2BTemplateSteps(t *testing.T) {
	t.Parallel()
	pytest(t, newestPython, templateProject(t, "steps").sdkEnv(), "test_template_steps.py")
	awaitNoSandboxes(t, "steps")
}

func TestE2BTemplateFromAPrivateImage(t *testing.T) {
	t.Parallel()
	h, stranger := templateProject(t, "image"), newProject(t, "e2b-templates", "stranger")
	pushImage(t, "e2b/busybox:1", "amd64", v1.Config{Env: []string{"FROM_IMAGE=yes"}, User: "app", WorkingDir: "/ignored"}, busyboxLayer(t))
	pushImage(t, "e2b/busybox:nameless", "amd64", v1.Config{Env: []string{"=value"}}, busyboxLayer(t))
	pytest(t, oldestPython, h.sdkEnv("REGISTRY_PASSWORD="+registryPassword), "test_template_image.py")

	build := decode[struct{ BuildID string }](t, callWith(t, h.Key, "GET", "/templates/private", ""), http.StatusOK).BuildID
	awaitNoSandboxes(t, "image")
	wantTemplateHidden(t, stranger, "private", build)

	cli := []string{Must(setup.Find("node"))(t), installedSDK(t, "js", "node_modules", "@e2b", "cli", "dist", "index.js")}
	asE2BUser(t, h.sdkEnv("NO_UPDATE_NOTIFIER=1"), append([]string{"sh", "-c", `"$@" template list | grep 'private .* 512' && "$@" template delete -y private`, "sh"}, cli...)...)
	_, err := h.Template(t.Context(), "private")
	wantProblem(t, err, api.CodeTemplateNotFound, "private")
}

// wantTemplateHidden calls each route about templates, on one that exists with the tag v1.
func wantTemplateHidden(t testing.TB, stranger holder, name, build string) {
	t.Helper()
	bodies := map[string]string{
		"POST /templates/tags": `{"target": "` + name + `:v1", "tags": ["x"]}`, "DELETE /templates/tags": `{"name": "` + name + `", "tags": ["v1"]}`,
	}
	for _, route := range append(e2b.Routes(), "GET /templates/aliases/{template}", "GET /templates/{template}/builds") {
		method, path, _ := strings.Cut(strings.NewReplacer("{template}", name, "{build}", build, "{part}", "tags", "{hash}", "abc").Replace(route), " ")
		if !strings.Contains(path, "/templates") {
			continue
		}
		wantAnswer(t, callWith(t, "", method, path, bodies[route]), http.StatusUnauthorized, "API key")
		switch route {
		case "GET /templates", "GET /v2/templates":
			wantAnswer(t, stranger.asSDK(t, method, path, ""), http.StatusOK, "[]")
		case "POST /v3/templates", "GET /templates/{template}/files/{hash}":
			// These are about the caller's own, as TestE2BDraftsAndUploadLinks shows.
		default:
			wantAnswer(t, stranger.asSDK(t, method, path, bodies[route]), http.StatusNotFound, "no ")
		}
	}
}

func TestE2BTemplateFromJavaScript(t *testing.T) {
	SoakOnly(t)
	t.Parallel()
	nodeTest(t, templateProject(t, "js").sdkEnv(), "templates.test.mjs")
	awaitNoSandboxes(t, "js")
}

func TestE2BDraftsAndUploadLinks(t *testing.T) {
	t.Parallel()
	admin, stranger := templateProject(t, "uploads"), newProject(t, "e2b-templates", "other")
	member := admin.key(t, api.RoleMember)
	type files struct {
		Present bool
		URL     string
	}
	find := func(h holder) files {
		return decode[files](t, callWith(t, h.Key, "GET", "/templates/t/files/abc", ""), http.StatusCreated)
	}
	link, tar := find(member).URL, string(tarOfEntries(t, fileEntry("a", "x")))
	for _, altered := range []string{strings.Replace(link, "/abc", "/abd", 1), strings.Replace(link, "expires=", "expires=9", 1), strings.Replace(link, member.id, admin.id, 1)} {
		wantAnswer(t, callWith(t, "", "PUT", altered, tar), http.StatusUnauthorized, "is for something else")
	}
	Equal(t, "whether it is present before", find(admin).Present, false)
	wantAnswer(t, callWith(t, "", "PUT", link, tar), http.StatusNoContent, "")
	Equal(t, "whether it is present after", find(admin).Present, true)
	Equal(t, "whether another project has it", find(stranger).Present, false)
	Check(t, admin.RevokeKey(t.Context(), member.id))
	wantAnswer(t, callWith(t, "", "PUT", link, tar), http.StatusUnauthorized, "revoked")

	build := "/templates/t/builds/" + decode[struct{ BuildID string }](t, callWith(t, admin.Key, "POST", "/v3/templates", `{"name": "t", "cpuCount": 1}`), http.StatusAccepted).BuildID
	wantAnswer(t, callWith(t, admin.Key, "GET", build+"/status", ""), http.StatusOK, `"waiting"`)
	wantAnswer(t, callWith(t, stranger.Key, "GET", build+"/status", ""), http.StatusNotFound, "no build")
	const private = `{"fromImage": "private-images.test/none", "fromImageRegistry": {"type": "registry", "username": "ci", "password": "only-in-memory"}}`
	wantAnswer(t, callWith(t, stranger.Key, "POST", "/v2"+build, private), http.StatusNotFound, "no such build")
	wantAnswer(t, callWith(t, admin.Key, "POST", "/v2"+build, `{"fromTemplate": "base", "steps": [{"type": "COPY", "args": ["a", "b"], "filesHash": "abd"}]}`),
		http.StatusBadRequest, `step 1: the files of \"a\" have not been uploaded`)
	wantAnswer(t, callWith(t, admin.Key, "POST", "/v2"+build, private), http.StatusAccepted, "")
	var copies int
	Check(t, database(t).QueryRow(t.Context(), `SELECT count(*) FROM builds b WHERE b::text LIKE '%only-in-memory%'`).Scan(&copies))
	Equal(t, "the rows that have the password", copies, 0)
	wantAnswer(t, callWith(t, admin.Key, "POST", "/v2"+build, private), http.StatusNotFound, "each starts once")
	wantAnswer(t, callWith(t, admin.Key, "DELETE", "/templates/t", ""), http.StatusNoContent, "")
	awaitNoSandboxes(t, "uploads")
}

func TestE2BDeletesASnapshotAsATemplate(t *testing.T) {
	t.Parallel()
	owner, stranger := newProject(t, "e2b-templates", "snapshots"), newProject(t, "e2b-templates", "onlooker")
	sandbox := owner.sandbox(t, api.CreateSandbox{})
	for _, name := range []string{"", "Team/Saved:1"} {
		snapshot := Must(owner.CreateSnapshot(t.Context(), sandbox, api.CreateSnapshot{Name: name}))(t)
		called := url.PathEscape(cmp.Or(name, snapshot.ID+":default"))
		wantAnswer(t, stranger.asSDK(t, "GET", "/templates/aliases/"+called, ""), http.StatusNotFound, "")
		wantAnswer(t, stranger.asSDK(t, "DELETE", "/templates/"+called, ""), http.StatusNotFound, "")
		wantAnswer(t, owner.asSDK(t, "GET", "/templates/aliases/"+called, ""), http.StatusOK, snapshot.ID)
		wantAnswer(t, owner.asSDK(t, "DELETE", "/templates/"+called, ""), http.StatusNoContent, "")
		wantAnswer(t, owner.asSDK(t, "DELETE", "/templates/"+snapshot.ID, ""), http.StatusNotFound, "no snapshot")
	}
}

func TestE2BTemplatesAndVolumesRefuseBadInput(t *testing.T) {
	t.Parallel()
	h := templateProject(t, "bad-input")
	build := "/templates/t/builds/" + decode[struct{ BuildID string }](t, h.asSDK(t, "POST", "/v3/templates", `{"name": "t"}`), http.StatusAccepted).BuildID
	volume := h.e2bVolume(t, "v")
	content := "/volumecontent/" + volume.VolumeID
	start := func(step string) string {
		return "POST /v2" + build + ` {"fromTemplate": "base", "steps": [` + step + `]}`
	}
	for request, cause := range map[string]string{
		`POST /v3/templates {}`:                                    "the name",
		`POST /v3/templates {"name": "a\u0000"}`:                   "the name",
		`POST /v3/templates {"name": "a", "tags": [""]}`:           "the tag",
		`POST /v3/templates {"name": "a", "cpuCount": -1}`:         "cpuCount",
		`POST /v3/templates {"name": "a", "memoryMB": 262144}`:     "262144",
		`POST /templates/tags {"target": "\u0000", "tags": ["a"]}`: "no template",
		`POST /templates/tags {"target": "base", "tags": ["a"]}`:   "shared template",
		`DELETE /templates/tags {"name": "\u0000"}`:                "no template",
		"DELETE /templates/%00":                                    "no template",
		"GET /templates/%ff":                                       "no template",
		"GET /templates/aliases/%00":                               "no template",
		"GET /templates/%00/builds":                                "no template",
		"GET /templates/t/builds/%00/status":                       "no build",
		"GET /templates/t/files/%00":                               "the hash",
		"GET /v2/templates?nextToken=x":                            "cursor",
		"GET " + build + "/status?logsOffset=-1":                   "logsOffset",
		"POST /v2" + build + " {}":                                 "either an image or a template",
		"POST /v2" + build + ` {"fromImage": "a b"}`:               "a b",
		start(`{"type": "RUN", "args": ["\u0000"]}`):               "step 1: the command",
		start(`{"type": "USER", "args": ["-r x"]}`):                "not the name or the number of a user",
		start(`{"type": "ENV", "args": ["A=", "b"]}`):              "step 1",
		start(`{"type": "COPY", "args": ["a", "b", "", "u+x"]}`):   "octal",
		`POST /volumes {"name": "a/b"}`:                            "a volume's name",
		`POST /volumes {"name": "v"}`:                              `\"v\"`,
		"GET /volumes/%00":                                         "a volume's id",
		"GET " + content + "/file":                                 "path",
		"GET " + content + "/file?path=%00":                        "path",
		"GET " + content + "/dir?path=/&depth=11":                  "depth",
		"POST " + content + "/dir?path=a&uid=-1":                   "uid",
		"PATCH " + content + `/path?path=a {"owner": 1}`:           "owner",

		`POST /sandboxes {"templateID": "base", "volumeMounts": [{"name": "v", "path": "rel"}]}`:     "absolute",
		`POST /sandboxes {"templateID": "base", "volumeMounts": [{"name": "\u0000", "path": "/a"}]}`: "volumes[0]",
	} {
		parts, secret := append(strings.SplitN(request, " ", 3), ""), h.Key
		if strings.HasPrefix(parts[1], content) {
			secret = volume.Token
		}
		response := callWith(t, secret, parts[0], parts[1], parts[2])
		if body := string(Must(io.ReadAll(response.Body))(t)); response.StatusCode/100 != 4 || !strings.Contains(body, cause) {
			t.Errorf("%s: got %s %s, want a refusal that names %q", request, response.Status, body, cause)
		}
	}
	Check(t, h.DeleteVolume(t.Context(), "v"))
}
