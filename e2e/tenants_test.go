package e2e_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// holder is a client that does not wait out a rate limit, and its key's id.
type holder struct {
	*api.Client
	id string
}

func holding(id, secret string) holder {
	return holder{&api.Client{URL: access.URL, Key: secret, Patience: -1}, id}
}

// newProject makes it through the API, with its organisation if that is new, and returns its admin.
func newProject(t testing.TB, organisation, project string) holder {
	t.Helper()
	if _, err := client.CreateOrganisation(t.Context(), api.CreateTenant{Name: organisation}); api.CodeOf(err) != api.CodeOrganisationExists {
		Check(t, err)
	}
	Must(client.CreateProject(t.Context(), organisation, api.CreateTenant{Name: project}))(t)
	key := Must(client.CreateKey(t.Context(), api.CreateKey{Name: project, Role: api.RoleAdmin, Organisation: organisation, Project: project}))(t)
	return holding(key.ID, key.Secret)
}

func (h holder) key(t testing.TB, role api.Role) holder {
	t.Helper()
	key := Must(h.CreateKey(t.Context(), api.CreateKey{Name: string(role), Role: role}))(t)
	return holding(key.ID, key.Secret)
}

func (h holder) token(t testing.TB, sandbox string, create api.CreateToken) holder {
	t.Helper()
	token := Must(h.CreateToken(t.Context(), sandbox, create))(t)
	return holding(token.ID, token.Secret)
}

func (h holder) sandbox(t testing.TB, create api.CreateSandbox) string {
	t.Helper()
	id := Must(h.CreateSandbox(t.Context(), create))(t).ID
	t.Cleanup(func() { Check(t, h.DeleteSandbox(context.Background(), id)) })
	return id
}

func (h holder) request(t testing.TB, method, path, body string, headers ...string) *http.Response {
	t.Helper()
	return request(t, method, path, body, append(headers, "Authorization", "Bearer "+h.Key)...)
}

func (h holder) yurt(args ...string) *exec.Cmd {
	command := yurt(args...)
	command.Env = append(command.Env, "YURT_URL="+h.URL, "YURT_API_KEY="+h.Key)
	return command
}

var parameterPattern = regexp.MustCompile(`\{[a-z_]+\}`)

// target is what a route's parameter names, and the code for those who cannot see it.
type target struct {
	value  string
	absent api.Code
}

type targets map[string]target

// aim fills in a route's call. A parameter with no target is taken to lie within an earlier one.
func (all targets) aim(route string) (method, path, body string) {
	fill := func(text string) string {
		return parameterPattern.ReplaceAllStringFunc(text, func(parameter string) string { return cmp.Or(all[parameter].value, "1") })
	}
	method, path, _ = strings.Cut(route, " ")
	return method, fill(cmp.Or(guards[route].path, path) + "?" + guards[route].query), fill(guards[route].body)
}

// outermost is the parameter that decides whose the call's subject is, or "".
func outermost(route string) string {
	// A credential's name means nothing without its scope.
	return parameterPattern.FindString(strings.ReplaceAll(cmp.Or(guards[route].path, route), "{name}", "") + guards[route].query + guards[route].body)
}

// verdict is the code of a refusal, or "". It leaves a stream unread.
func verdict(t *testing.T, response *http.Response) (_ api.Code, text string) {
	t.Helper()
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		problem := api.ReadProblem(response)
		return problem.Code, problem.Detail
	}
	if response.Header.Get("Content-Type") != "application/json" {
		return "", ""
	}
	return "", string(Must(io.ReadAll(response.Body))(t))
}

func TestEveryRouteKeepsTenantsApart(t *testing.T) {
	ctx, routes := t.Context(), slices.Sorted(maps.Keys(guards))
	var documented []string
	for path, operations := range decode[struct{ Paths map[string]map[string]any }](t, request(t, http.MethodGet, "/openapi.json", "", "Authorization", ""), http.StatusOK).Paths {
		for method := range operations {
			route := strings.ToUpper(method) + " " + path
			if documented = append(documented, route); guards[route].role == "" {
				t.Errorf("%q has no entry in guards", route)
			}
		}
	}
	for _, route := range routes {
		Equal(t, "whether the API has "+route, slices.Contains(documented, route), true)
	}

	// All that the victim has says "victim", and so must no answer to another.
	victim, sibling, rival := newProject(t, "victim-org", "victim"), newProject(t, "victim-org", "sibling"), newProject(t, "rival", "rival")
	sandbox, neighbour := victim.sandbox(t, api.CreateSandbox{UserID: "victim"}), victim.sandbox(t, api.CreateSandbox{})
	sleep := api.RunCommand{Argv: []string{"sleep", "7000"}, Background: true, Terminal: &api.TerminalSize{Rows: 9, Columns: 9}}
	command, token := Must(victim.Run(ctx, sandbox, sleep))(t).ID, victim.token(t, sandbox, api.CreateToken{})
	snapshot := Must(victim.CreateSnapshot(ctx, sandbox, api.CreateSnapshot{Name: "victim"}))(t).ID
	Must(victim.CreateVolume(ctx, api.CreateVolume{Name: "victim"}))(t)
	version := Must(victim.BuildTemplate(ctx, api.BuildTemplate{Name: "victim", Snapshot: snapshot}))(t).ID
	Equal(t, "its template", Must(victim.FollowBuild(ctx, version, io.Discard))(t).State, api.BuildReady)
	Must(victim.SetRegistryLogin(ctx, "victim.test", api.RegistryLogin{Username: "victim", Password: "victim"}))(t)
	Must(victim.ExposePort(ctx, sandbox, 8000, api.ExposePort{}))(t)
	t.Cleanup(func() {
		ctx := context.Background()
		Check(t, errors.Join(victim.DeleteTemplate(ctx, "victim"), victim.DeleteSnapshot(ctx, snapshot), victim.DeleteVolume(ctx, "victim"), rival.DeleteVolume(ctx, "own")))
	})
	store(t, victim.Client, api.Owner{Sandbox: sandbox}, "victim", boundTo("victim.test"))
	Must(victim.SetCeiling(ctx, api.ScopeOrg, api.Ceiling{Deny: api.Hosts("victim.test")}))(t)
	victims := targets{
		"{id}": {sandbox, api.CodeSandboxNotFound}, "{snapshot}": {snapshot, api.CodeSnapshotNotFound}, "{volume}": {"victim", api.CodeVolumeNotFound},
		"{key}": {victim.id, api.CodeKeyNotFound}, "{organisation}": {"victim-org", api.CodeOrganisationNotFound},
		"{template}": {"victim", api.CodeTemplateNotFound}, "{build}": {version, api.CodeBuildNotFound}, "{registry}": {"victim.test", api.CodeCredentialNotFound},
		"{tag}": {value: api.DefaultTag}, "{port}": {value: "8000"},
		"{project}": {value: "victim"}, "{cid}": {value: command}, "{token}": {value: token.id}, "{name}": {value: "victim"},
	}
	call := func(t *testing.T, h holder, route string) (api.Code, string) {
		method, path, body := victims.aim(route)
		return verdict(t, h.request(t, method, path, body))
	}
	changes := len(auditOf(t, victim.Client, api.AuditFilter{}))

	t.Run("with no key", func(t *testing.T) {
		for _, route := range routes {
			method, path, body := victims.aim(route)
			for _, authorization := range []string{"", "Bearer ", "Bearer yurt_00", "Bearer " + victim.id, "Basic " + victim.Key} {
				code, _ := verdict(t, request(t, method, path, body, "Authorization", authorization))
				Equal(t, route, code, api.CodeUnauthorized)
			}
		}
	})

	t.Run("with another organisation's key of each role", func(t *testing.T) {
		for role, h := range map[api.Role]holder{api.RoleViewer: rival.key(t, api.RoleViewer), api.RoleMember: rival.key(t, api.RoleMember), api.RoleAdmin: rival} {
			for _, route := range routes {
				want := victims[outermost(route)].absent
				if outermost(route) != "" && want == "" {
					t.Fatalf("%s: give the victim a %s", route, outermost(route))
				}
				if !role.AtLeast(guards[route].role) {
					want = api.CodeForbidden
				}
				code, text := call(t, h, route)
				if code == api.CodeVolumeExists {
					// Its other key has made it.
					code = ""
				}
				Equal(t, fmt.Sprintf("%s as %s (%.200s)", route, role, text), code, want)
				if code == "" && strings.Contains(text, "victim") {
					t.Errorf("%s shows a %s %s", route, role, text)
				}
			}
		}
	})

	t.Run("with another project's admin key, and the operator's", func(t *testing.T) {
		for _, route := range routes {
			if parameter := outermost(route); parameter != "" && parameter != "{organisation}" && parameter != "{key}" {
				for _, h := range []holder{sibling, holding("", access.APIKey)} {
					code, _ := call(t, h, route)
					Equal(t, route, code, victims[parameter].absent)
				}
			}
		}
	})

	t.Run("with the token of another sandbox of the project", func(t *testing.T) {
		other := victim.token(t, neighbour, api.CreateToken{})
		changes++
		for _, route := range routes {
			want := api.CodeForbidden
			if guards[route].token {
				want = victims[outermost(route)].absent
			}
			code, _ := call(t, other, route)
			Equal(t, route, code, want)
		}
	})
	Equal(t, "whether the command still runs", Must(victim.Command(ctx, sandbox, command))(t).Running, true)
	Equal(t, "the intruders' files", Must(victim.Run(ctx, sandbox, api.RunCommand{Cmd: "echo /intruder* /etc/issu[e]"}))(t).Stdout, "/intruder* /etc/issue\n")

	t.Run("with the sandbox's own token", func(t *testing.T) {
		for _, route := range routes {
			want := api.CodeForbidden
			if guards[route].token {
				if want = ""; strings.HasSuffix(route, "/socket") {
					// It is let in, and is no WebSocket handshake.
					want = api.CodeInvalidRequest
				}
				if strings.Contains(route, "{cid}") {
					victims["{cid}"] = target{value: Must(token.Run(ctx, sandbox, sleep))(t).ID}
				}
			}
			code, text := call(t, token, route)
			Equal(t, fmt.Sprintf("%s (%.200s)", route, text), code, want)
		}
	})
	Equal(t, "the victim's changes", len(auditOf(t, victim.Client, api.AuditFilter{})), changes)
	Equal(t, "its sandbox's events", len(Must(victim.SandboxEvents(ctx, sandbox))(t)), 2)
	Equal(t, "its sandbox's expiry", Must(victim.Sandbox(ctx, sandbox))(t).ExpiresAt, nil)
	_, err := rival.CreateSandbox(ctx, api.CreateSandbox{Volumes: []api.Mount{{Name: "victim", Path: "/mnt"}}})
	wantProblem(t, err, api.CodeVolumeNotFound, "victim")
	Equal(t, "the rival's own log", strings.Contains(fmt.Sprint(auditOf(t, rival.Client, api.AuditFilter{})), "victim"), false)
}

func TestOrganisationsProjectsAndKeys(t *testing.T) {
	ctx, operator := t.Context(), holding("", access.APIKey)
	var first api.IssuedKey
	Check(t, json.Unmarshal([]byte(outputOf(t, operator.yurt("key", "create", "first", "--org", "acme", "--project", "ops", "--admin", "--json"))), &first))
	admin := holding(first.ID, first.Secret)
	outputOf(t, operator.yurt("quota", "set", "--org", "acme", "--sandboxes", "3", "--stored-bytes", "2GiB"))
	outputOf(t, operator.yurt("quota", "set", "--org", "acme", "--sandboxes", "unlimited", "--memory-mb", "0"))
	outputOf(t, admin.yurt("project", "create", "web", "--running-sandboxes", "7"))
	member := holding("", outputOf(t, admin.yurt("key", "create", "ci", "--project", "web", "--expires-in", "1h")))
	member.id = Must(member.WhoAmI(ctx))(t).ID
	Contains(t, "the usage", strings.Join(strings.Fields(outputOf(t, member.yurt("quota", "show"))), " "), "acme 0 0 0 of 0 0 B of 2.0 GiB unlimited acme/web 0 0 of 7 0 0 B unlimited")

	t.Run("nobody goes beyond what they have", func(t *testing.T) {
		for cause, command := range map[string]*exec.Cmd{
			"needs the role operator, and this key's is admin": admin.yurt("quota", "set", "--org", "acme", "--memory-mb", "unlimited"),
			"making a key of that role needs":                  admin.yurt("key", "create", "more", "--role", "operator"),
			"there is no organisation":                         admin.yurt("key", "create", "more", "--org", "default"),
			"needs the role admin, and this key's is member":   member.yurt("quota", "set", "--project", "web", "--running-sandboxes", "8"),
			`there is no project "acme/ops"`:                   member.yurt("audit", "--project", "ops"),
			"up to 64 letters":                                 yurt("key", "create", "odd", "--org", "a/b"),
		} {
			Contains(t, "the refusal", outcomeOf(t, command).stderr, cause)
		}
		Equal(t, "the projects that a member sees", len(Must(member.Projects(ctx, "acme", ""))(t).Items), 1)
		above := Must(client.CreateKey(ctx, api.CreateKey{Name: "above", Role: api.RoleOperator, Organisation: "acme", Project: "ops"}))(t)
		wantProblem(t, admin.RevokeKey(ctx, above.ID), api.CodeForbidden, "operator")
		Check(t, client.RevokeKey(ctx, above.ID))
	})

	t.Run("a repeat makes nothing twice, and tells no other key", func(t *testing.T) {
		post := func(h holder, path string) *http.Response {
			return h.request(t, http.MethodPost, path, `{"name": "twice"}`, "Idempotency-Key", path)
		}
		Equal(t, "the key", decode[api.IssuedKey](t, post(admin, "/keys"), http.StatusCreated), decode[api.IssuedKey](t, post(admin, "/keys"), http.StatusCreated))
		Equal(t, "another key's repeat", decode[api.Problem](t, post(admin.key(t, api.RoleAdmin), "/keys"), http.StatusConflict).Code, api.CodeIdempotencyConflict)
		for range 2 {
			decode[api.Project](t, post(admin, "/organisations/acme/projects"), http.StatusCreated)
		}
		for path, want := range map[string]int{"/keys": 5, "/organisations/acme/projects": 3} {
			listed := map[any]bool{}
			for cursor := new(""); cursor != nil; {
				page := decode[api.Page[map[string]any]](t, admin.request(t, http.MethodGet, path+"?limit=2&cursor="+*cursor, ""), http.StatusOK)
				for _, item := range page.Items {
					listed[cmp.Or(item["id"], item["name"])] = true
				}
				cursor = page.NextCursor
			}
			Equal(t, "how many are at "+path, len(listed), want)
		}
	})

	t.Run("only what is empty is deleted, and its name and log stay", func(t *testing.T) {
		Must(member.CreateVolume(ctx, api.CreateVolume{Name: "data", SizeMB: 16}))(t)
		wantProblem(t, admin.DeleteProject(ctx, "acme", "web"), api.CodeNotEmpty, "volumes, keys")
		wantProblem(t, client.DeleteOrganisation(ctx, "acme"), api.CodeNotEmpty, "projects")
		Check(t, member.DeleteVolume(ctx, "data"))
		outputOf(t, admin.yurt("key", "revoke", member.id))
		outputOf(t, admin.yurt("project", "rm", "web"))
		Contains(t, "the refusal", outcomeOf(t, admin.yurt("key", "create", "again", "--project", "web")).stderr, string(api.CodeProjectExists))
		var actions []string
		for _, event := range auditOf(t, admin.Client, api.AuditFilter{Project: "web"}) {
			actions = append(actions, event.Action+map[bool]string{true: "/admin"}[event.Actor == admin.id])
		}
		Equal(t, "its log", strings.Join(actions, " "), "organisation.create quota.set quota.set project.create/admin key.create/admin key.revoke/admin project.delete/admin")

		outputOf(t, operator.yurt("org", "create", "brief"))
		outputOf(t, operator.yurt("org", "rm", "brief"))
		listed := outputOf(t, operator.yurt("org", "ls"))
		Equal(t, "whether acme alone is in "+listed, strings.Contains(listed, "acme") && !strings.Contains(listed, "brief"), true)
	})

	Contains(t, "the database's list", outputOf(t, yurt("key", "ls", "--org", "acme")), admin.id)
	outputOf(t, yurt("key", "revoke", admin.id))
	_, err := admin.Sandboxes(ctx, api.SandboxFilter{})
	wantProblem(t, err, api.CodeUnauthorized, "revoked")

	// The key's id shows that the search does reach the database's files.
	files := func(text string) string {
		return outcomeOf(t, exec.Command("grep", "-rlF", text, filepath.Join(stateDir(), "data"), filepath.Join(stateDir(), "logs"))).stdout
	}
	Contains(t, "the files with the key's id", files(admin.id), "postgres")
	Equal(t, "the files with the key", files(strings.TrimPrefix(admin.Key, "yurt_")), "")
}
