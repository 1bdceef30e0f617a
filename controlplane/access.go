package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// Action names what a request does. It is the operation's id in the REST API, and other
// adapters use the id of the route that does the same.
type Action string

// access is who may take an action. The zero value is member keys and above.
type access struct {
	role api.Role
	// token admits a token too: to its own sandbox, if the action is on one.
	token bool
}

var (
	viewers          = access{role: api.RoleViewer}
	viewersAndTokens = access{role: api.RoleViewer, token: true}
	membersAndTokens = access{role: api.RoleMember, token: true}
	admins           = access{role: api.RoleAdmin}
	operators        = access{role: api.RoleOperator}
)

// accessTo lists the actions that are not for members and above alone. A viewer gets
// nothing that reaches a guest: that would wake it, and its files hold its variables.
var accessTo = map[Action]access{
	"getSandbox":        viewersAndTokens,
	"listSandboxEvents": viewersAndTokens,
	"getNetwork":        viewersAndTokens,
	"getSandboxUsage":   viewersAndTokens,
	"listPorts":         viewersAndTokens,
	"getPort":           viewersAndTokens,
	"getTraffic":        viewersAndTokens,
	"whoAmI":            viewersAndTokens,

	"runCommand":     membersAndTokens,
	"followCommand":  membersAndTokens,
	"listCommands":   membersAndTokens,
	"getCommand":     membersAndTokens,
	"killCommand":    membersAndTokens,
	"signalCommand":  membersAndTokens,
	"writeStdin":     membersAndTokens,
	"resizeTerminal": membersAndTokens,
	"attachSocket":   membersAndTokens,
	"dialPort":       membersAndTokens,

	"statFile":      membersAndTokens,
	"listFiles":     membersAndTokens,
	"makeDirectory": membersAndTokens,
	"moveFile":      membersAndTokens,
	"removeFile":    membersAndTokens,
	"watchFiles":    membersAndTokens,
	"readFile":      membersAndTokens,
	"writeFile":     membersAndTokens,
	"readTar":       membersAndTokens,
	"writeTar":      membersAndTokens,

	"listSandboxes":        viewers,
	"listPools":            viewers,
	"getPoolStats":         viewers,
	"followEvents":         viewers,
	"getUsageHistory":      viewers,
	"listSnapshots":        viewers,
	"listSandboxSnapshots": viewers,
	"getSnapshot":          viewers,
	"listVolumes":          viewers,
	"getVolume":            viewers,
	"listCredentials":      viewers,
	"getCredential":        viewers,
	"getCeiling":           viewers,
	"searchAudit":          viewers,
	"listPortTokens":       viewers,
	"listTemplates":        viewers,
	"getTemplate":          viewers,
	"listBuilds":           viewers,
	"getBuild":             viewers,
	"listRegistries":       viewers,
	"listTokens":           viewers,
	"getUsage":             viewers,
	"listOrganisations":    viewers,
	"getOrganisation":      viewers,
	"listProjects":         viewers,
	"getProject":           viewers,

	"setCeiling":      admins,
	"createKey":       admins,
	"listKeys":        admins,
	"getKey":          admins,
	"revokeKey":       admins,
	"createProject":   admins,
	"setProjectQuota": admins,
	"deleteProject":   admins,

	"listHosts":            operators,
	"readMetrics":          operators,
	"createOrganisation":   operators,
	"setOrganisationQuota": operators,
	"deleteOrganisation":   operators,
}

// Admission is a request that has been let in.
type Admission struct {
	Caller Caller
	// Context also ends when the key does, with an api.CodeUnauthorized cause.
	Context context.Context
	// Done must be called when the request is over.
	Done func()
}

// Admit is what an adapter calls before anything else. It authenticates the key or
// token, counts the request against the rate limits, and decides whether it may take
// the action. sandbox is the one that the action is on, if any.
func (s *Service) Admit(ctx context.Context, key string, action Action, sandbox string) (Admission, error) {
	meter := store.Ordinary
	if action == "revokeKey" {
		// Or a leaked admin key could use up the allowance of those who would revoke it.
		meter = store.Unmetered
	} else if accessTo[action].role.AtLeast(api.RoleAdmin) {
		meter = store.Administration
	}
	identity, err := s.store.Admit(ctx, key, meter)
	if err != nil {
		return Admission{}, err
	}
	return s.admitKnown(ctx, identity, action, sandbox)
}

func (s *Service) admitKnown(ctx context.Context, identity store.Identity, action Action, sandbox string) (Admission, error) {
	caller := Caller{Identity: identity}
	if err := caller.May(action, sandbox); err != nil {
		return Admission{}, err
	}
	ctx, done := s.open.add(ctx, identity)
	return Admission{caller, ctx, done}, nil
}

// Authenticate checks a key again, for a request that has been admitted.
func (s *Service) Authenticate(ctx context.Context, key string) (store.Identity, error) {
	return s.store.Authenticate(ctx, key)
}

// May refuses an action that the caller's role does not allow. Whether the sandbox is
// the project's is for the action itself to find out.
func (c Caller) May(action Action, sandbox string) error {
	allowed := accessTo[action]
	switch {
	case c.Sandbox == "" && allowed.role == "":
		return c.require(api.RoleMember, "this call")
	case c.Sandbox == "":
		return c.require(allowed.role, "this call")
	case !allowed.token:
		return api.Problemf(api.CodeForbidden, "a sandbox's token works only inside that sandbox; this call needs an API key")
	case sandbox != "" && sandbox != c.Sandbox:
		return api.Problemf(api.CodeSandboxNotFound, "this token is not for sandbox %.64q", sandbox)
	default:
		return nil
	}
}

func (c Caller) require(role api.Role, what string) error {
	if c.Role.AtLeast(role) {
		return nil
	}
	flag := "--role " + string(role)
	if role == api.RoleAdmin {
		flag = "--admin"
	}
	return api.Problemf(api.CodeForbidden, "%s needs the role %s, and this key's is %s; `yurt key create %s` makes such a key", what, role, c.Role, flag)
}

// reaches reports whether the sandbox is the caller's to know of.
func (c Caller) reaches(row store.Sandbox) bool {
	return row.Project == c.Project && (c.Sandbox == "" || c.Sandbox == row.ID)
}

// RetryAfter is how long to wait after a refusal, in whole seconds.
func RetryAfter(err error) int {
	if limited, ok := errors.AsType[store.RateLimited](err); ok {
		return int((limited.Wait + time.Second - 1) / time.Second)
	}
	if api.CodeOf(err) == api.CodeQuotaExceeded {
		// Only someone's act makes room, so there is no telling when.
		return 60
	}
	return 1
}
