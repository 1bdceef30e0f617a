package e2e_test

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// The routes come from the OpenAPI document, so a new one is covered at once.
func TestEveryRouteKeepsTenantsApart(t *testing.T) {
	var key struct{ ID, Key string }
	Check(t, json.Unmarshal([]byte(outputOf(t, yurt("key", "create", "rival", "--org", "rival", "--json"))), &key))
	sandbox := create(t, api.CreateSandbox{}).ID
	command := background(t, sandbox, api.RunCommand{Cmd: "sleep 7000"})
	document := decode[struct{ Paths map[string]map[string]any }](t, request(t, http.MethodGet, "/openapi.json", "", "Authorization", ""), http.StatusOK)
	Contains(t, "the document", string(Must(json.Marshal(document))(t)), "/sandboxes/{id}/commands/{cid}/events")

	bodies := map[string]string{"commands": `{"cmd": "touch /intruder"}`, "signal": `{"signal": "KILL"}`, "{id}": `{}`, "network": `{"allow": ["*"]}`, "rollback": `{"snapshot": "mine"}`,
		"resize": `{"rows": 1, "columns": 1}`, "mkdir": `{"path": "/intruder"}`, "move": `{"path": "/root", "to": "/intruder"}`}
	snapshot, volume := Must(client.CreateSnapshot(t.Context(), sandbox, api.CreateSnapshot{Name: "mine"}))(t).ID, createVolume(t, "mine")
	absent := map[string]api.Code{"{id}": api.CodeSandboxNotFound, "{snapshot}": api.CodeSnapshotNotFound, "{volume}": api.CodeVolumeNotFound}
	for pattern, operations := range document.Paths {
		for method := range operations {
			path := strings.NewReplacer("{id}", sandbox, "{cid}", command, "{snapshot}", snapshot, "{volume}", volume.Name, "{port}", "8000", "{token}", "p0").Replace(pattern)
			if strings.Contains(pattern, "/files") && method != "post" {
				path += "?path=/intruder"
			}
			as := func(authorization string) *http.Response {
				return request(t, strings.ToUpper(method), path, bodies[filepath.Base(pattern)], "Authorization", authorization)
			}
			for _, authorization := range []string{"", "Bearer ", "Bearer yurt_00", "Basic " + access.APIKey} {
				Equal(t, method+" "+pattern, decode[api.Problem](t, as(authorization), http.StatusUnauthorized).Code, api.CodeUnauthorized)
			}
			for parameter, code := range absent {
				if strings.Contains(pattern, parameter) {
					Equal(t, method+" "+pattern, decode[api.Problem](t, as("Bearer "+key.Key), http.StatusNotFound).Code, code)
				}
			}
		}
	}
	Equal(t, "whether the command still runs", Must(client.Command(t.Context(), sandbox, command))(t).Running, true)
	sh(t, sandbox, "test ! -e /intruder")

	rival := &api.Client{URL: access.URL, Key: key.Key}
	Equal(t, "the rival's sandboxes", len(Must(rival.Sandboxes(t.Context(), api.SandboxFilter{}))(t).Items), 0)
	Equal(t, "its snapshots and volumes", len(Must(rival.Snapshots(t.Context(), "", ""))(t).Items)+len(Must(rival.Volumes(t.Context(), ""))(t).Items), 0)
	_, err := rival.CreateSandbox(t.Context(), api.CreateSandbox{Template: snapshot})
	wantProblem(t, err, api.CodeSnapshotNotFound, snapshot)
	_, err = rival.CreateSandbox(t.Context(), api.CreateSandbox{Volumes: []api.Mount{volume}})
	wantProblem(t, err, api.CodeVolumeNotFound, volume.Name)
	Check(t, client.DeleteSnapshot(t.Context(), snapshot))

	outputOf(t, yurt("key", "revoke", key.ID))
	_, err = rival.Sandboxes(t.Context(), api.SandboxFilter{})
	wantProblem(t, err, api.CodeUnauthorized, "revoked")

	// The key's id shows that the search does reach the database's files.
	files := func(text string) string {
		return outcomeOf(t, exec.Command("grep", "-rlF", text, filepath.Join(stateDir(), "data"), filepath.Join(stateDir(), "logs"))).stdout
	}
	Contains(t, "the files with the key's id", files(key.ID), "postgres")
	Equal(t, "the files with the key", files(strings.TrimPrefix(key.Key, "yurt_")), "")
}
