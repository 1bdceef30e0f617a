package vaultinject

import (
	"crypto/sha256"
	"fmt"
	"regexp"

	"github.com/yurt-sandbox/yurt/api"
)

// Tenant is whose a sandbox or a credential is. Fields that do not apply are zero.
type Tenant struct {
	Org, Project    int64
	UserID, Sandbox string
	// Ancestors has the ids of the sandboxes whose credentials this one shares. Only
	// Grant heeds it, and trusts that they are the same project's.
	Ancestors []string
}

// Scope is an owner of credentials, spelled as one segment of a Vault path.
type Scope string

// Vault ignores case in the names of policies, groups and aliases, so scopes have none.
var scopePattern = regexp.MustCompile(`^((org|project)-[0-9]{1,19}|user-[0-9]{1,19}-[0-9a-f]{40}|sandbox-[a-z0-9_-]{1,64})$`)

var kindsNarrowestFirst = []api.Scope{api.ScopeSandbox, api.ScopeUser, api.ScopeProject, api.ScopeOrg}

func (s Scope) check() error {
	if !scopePattern.MatchString(string(s)) {
		return api.Problemf(api.CodeInvalidRequest, "%.80q is not an organisation, project, user or sandbox", string(s))
	}
	return nil
}

// Scope is "" if the tenant has none of that kind.
func (t Tenant) Scope(kind api.Scope) Scope {
	var scope Scope
	switch {
	case kind == api.ScopeOrg && t.Org > 0:
		scope = Scope(fmt.Sprintf("org-%d", t.Org))
	case kind == api.ScopeProject && t.Project > 0:
		scope = Scope(fmt.Sprintf("project-%d", t.Project))
	case kind == api.ScopeUser && t.Project > 0 && t.UserID != "":
		// A user id is any text, and often an email address.
		sum := sha256.Sum256([]byte(t.UserID))
		scope = Scope(fmt.Sprintf("user-%d-%x", t.Project, sum[:20]))
	case kind == api.ScopeSandbox:
		scope = Scope("sandbox-" + t.Sandbox)
	}
	if !scopePattern.MatchString(string(scope)) {
		return ""
	}
	return scope
}

// Scopes lists those that the tenant has, narrowest first. Its ancestors' are not its own.
func (t Tenant) Scopes() []Scope {
	var scopes []Scope
	for _, kind := range kindsNarrowestFirst {
		if scope := t.Scope(kind); scope != "" {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}
