package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

type e2bVolume struct{ VolumeID, Name, Token string }

func (h holder) e2bVolume(t testing.TB, name string) e2bVolume {
	return decode[e2bVolume](t, callWith(t, h.Key, "POST", "/volumes", `{"name": "`+name+`"}`), http.StatusCreated)
}

func (v e2bVolume) file(path string) string {
	return "/volumecontent/" + v.VolumeID + "/file?path=" + path
}

// awaitNoSandboxes looks in the database, since no list shows an attendant.
func awaitNoSandboxes(t testing.TB, project string) {
	t.Helper()
	db := database(t)
	Eventually(t, func() error {
		var left int
		err := db.QueryRow(t.Context(), `SELECT count(*) FROM sandboxes s JOIN projects p ON p.id = s.project_id WHERE p.name = $1 AND state <> 'deleted'`, project).Scan(&left)
		if left > 0 {
			err = fmt.Errorf("%d sandboxes are left", left)
		}
		return err
	})
}

func TestE2BVolumes(t *testing.T) {
	t.Parallel()
	env := newProject(t, "e2b-volumes", "volumes").sdkEnv()
	pytest(t, newestPython, env, "test_volumes.py")
	pytest(t, oldestPython, env, "test_volumes.py")
	nodeTest(t, env, "volumes.test.mjs")
	awaitNoSandboxes(t, "volumes")
}

func TestAVolumesTokenOpensOnlyThatVolume(t *testing.T) {
	t.Parallel()
	admin, stranger := newProject(t, "e2b-volumes", "owner"), newProject(t, "e2b-volumes", "stranger")
	member := admin.key(t, api.RoleMember)
	volume, other := member.e2bVolume(t, "one"), admin.e2bVolume(t, "other")
	open := func(h holder) e2bVolume {
		return decode[e2bVolume](t, callWith(t, h.Key, "GET", "/volumes/"+volume.VolumeID, ""), http.StatusOK)
	}
	Equal(t, "the volume, when its key asks again", open(member), volume)
	for _, route := range []string{"GET path", "PATCH path", "DELETE path", "GET dir", "POST dir", "GET file", "PUT file"} {
		method, kind, _ := strings.Cut(route, " ")
		for _, token := range []string{"", admin.Key, stranger.Key, other.Token, strings.Replace(volume.Token, member.id, admin.id, 1), volume.Token + "0"} {
			wantAnswer(t, callWith(t, token, method, "/volumecontent/"+volume.VolumeID+"/"+kind+"?path=x", ""), http.StatusUnauthorized, "unknown")
		}
	}
	wantAnswer(t, callWith(t, volume.Token, "GET", "/volumes", ""), http.StatusUnauthorized, "unknown")
	for _, route := range []string{"GET /volumes", "POST /volumes", "GET /volumes/" + volume.VolumeID, "DELETE /volumes/" + volume.VolumeID} {
		method, path, _ := strings.Cut(route, " ")
		wantAnswer(t, callWith(t, "", method, path, ""), http.StatusUnauthorized, "API key")
	}
	wantAnswer(t, stranger.asSDK(t, "POST", "/sandboxes", `{"templateID": "base", "volumeMounts": [{"name": "one", "path": "/one"}]}`), http.StatusNotFound, "no volume")
	wantAnswer(t, callWith(t, stranger.Key, "GET", "/volumes/"+volume.VolumeID, ""), http.StatusNotFound, "no volume")
	wantAnswer(t, callWith(t, stranger.Key, "DELETE", "/volumes/"+volume.VolumeID, ""), http.StatusNotFound, "no volume")
	wantAnswer(t, callWith(t, stranger.Key, "GET", "/volumes", ""), http.StatusOK, "[]")
	wantAnswer(t, callWith(t, open(admin.key(t, api.RoleViewer)).Token, "GET", volume.file("x"), ""), http.StatusForbidden, "member")
	wantAnswer(t, callWith(t, volume.Token, "PUT", volume.file("x&mode=99999"), ""), http.StatusBadRequest, "07777")

	Check(t, admin.RevokeKey(t.Context(), member.id))
	wantAnswer(t, callWith(t, volume.Token, "GET", volume.file("x"), ""), http.StatusUnauthorized, "revoked")
	Check(t, admin.DeleteVolume(t.Context(), "other"))
	successor := admin.e2bVolume(t, "other")
	wantAnswer(t, callWith(t, other.Token, "GET", other.file("x"), ""), http.StatusNotFound, "no volume")
	wantAnswer(t, callWith(t, other.Token, "GET", successor.file("x"), ""), http.StatusUnauthorized, "unknown")
	Check(t, errors.Join(admin.DeleteVolume(t.Context(), "one"), admin.DeleteVolume(t.Context(), "other")))
	awaitNoSandboxes(t, "owner")
}

func TestAnAttendantLosesNothing(t *testing.T) {
	// It waits out an attendant's life.
	SoakOnly(t)
	h := newProject(t, "e2b-volumes", "attended")
	volume := h.e2bVolume(t, "kept")
	wantAnswer(t, callWith(t, volume.Token, "PUT", volume.file("first"), "before the crash"), http.StatusCreated, "")
	kill(t, pidOf(t, stack.Control))
	awaitHealthy(t)
	awaitNoSandboxes(t, "attended")
	wantAnswer(t, callWith(t, volume.Token, "GET", volume.file("first"), ""), http.StatusOK, "before the crash")

	// A create gets the volume from under a stream of writes, with each that was acknowledged.
	var creating errgroup.Group
	var sandbox api.Sandbox
	created := make(chan struct{})
	creating.Go(func() (err error) {
		defer close(created)
		sandbox, err = h.CreateSandbox(t.Context(), api.CreateSandbox{Volumes: []api.Mount{{Name: "kept", Path: "/kept"}}})
		return err
	})
	written := []string{"first"}
	for i, done := 0, false; !done; i++ {
		select {
		case <-created:
			done = true
		default:
		}
		if response := callWith(t, volume.Token, "PUT", volume.file(fmt.Sprint(i)), "x"); response.StatusCode == http.StatusCreated {
			written = append(written, fmt.Sprint(i))
		} else {
			wantAnswer(t, response, http.StatusConflict, "left its sandbox")
		}
	}
	Check(t, creating.Wait())
	Equal(t, "the exit code of ls", *Must(h.Run(t.Context(), sandbox.ID, api.RunCommand{Cmd: "cd /kept && ls " + strings.Join(written, " ")}))(t).ExitCode, 0)

	Must(h.UpdateSandbox(t.Context(), sandbox.ID, api.UpdateSandbox{AutoWake: new(false)}))(t)
	Must(h.SuspendSandbox(t.Context(), sandbox.ID, api.Suspend{}))(t)
	wantAnswer(t, callWith(t, volume.Token, "GET", volume.file("first"), ""), http.StatusConflict, "is paused")
	Must(h.UpdateSandbox(t.Context(), sandbox.ID, api.UpdateSandbox{AutoWake: new(true)}))(t)
	wantAnswer(t, callWith(t, volume.Token, "GET", volume.file("first"), ""), http.StatusOK, "before the crash")
	Check(t, errors.Join(h.DeleteSandbox(t.Context(), sandbox.ID), h.DeleteVolume(t.Context(), "kept")))
}

func TestAFullVolumeKeepsTheOldFile(t *testing.T) {
	t.Parallel()
	h := newProject(t, "e2b-volumes", "full")
	Must(h.CreateVolume(t.Context(), api.CreateVolume{Name: "small", SizeMB: 16}))(t)
	id := decode[[]e2bVolume](t, h.asSDK(t, "GET", "/volumes", ""), http.StatusOK)[0].VolumeID
	volume := decode[e2bVolume](t, h.asSDK(t, "GET", "/volumes/"+id, ""), http.StatusOK)
	wantAnswer(t, callWith(t, volume.Token, "PUT", volume.file("file"), "old"), http.StatusCreated, "")
	wantAnswer(t, callWith(t, volume.Token, "PUT", volume.file("file"), strings.Repeat("x", 16<<20)), http.StatusInsufficientStorage, "is full; it has 16 MiB")
	wantAnswer(t, callWith(t, volume.Token, "GET", volume.file("file"), ""), http.StatusOK, "old")
	Check(t, h.DeleteVolume(t.Context(), "small"))
	awaitNoSandboxes(t, "full")
}

func TestARepeatedCreateFindsItsPausedSandboxAndVolume(t *testing.T) {
	t.Parallel()
	SoakOnly(t)
	h := newProject(t, "e2b-volumes", "repeated")
	h.e2bVolume(t, "v")
	create := func() string {
		body := strings.NewReader(`{"templateID": "base", "volumeMounts": [{"name": "v", "path": "/v"}]}`)
		return decode[sdkHandle](t, visit(t, "POST", access.URL+"/v2/sandboxes", body, "X-API-KEY", h.Key, "Idempotency-Key", "once"), http.StatusCreated).SandboxID
	}
	id := create()
	Must(h.SuspendSandbox(t.Context(), id, api.Suspend{}))(t)
	Equal(t, "the repeat's sandbox", create(), id)
	Equal(t, "its state", Must(h.Sandbox(t.Context(), id))(t).State, api.StateSuspended)
	Check(t, errors.Join(h.DeleteSandbox(t.Context(), id), h.DeleteVolume(t.Context(), "v")))
}
