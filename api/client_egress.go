package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// SetNetwork returns once the policy is enforced and what it forbids is closed.
func (c *Client) SetNetwork(ctx context.Context, sandbox string, network Network) (Network, error) {
	return call[Network](ctx, c, http.MethodPut, sandboxPath(sandbox)+"/network", network)
}

// ExtendNetwork adds to the policy, and keeps the rest of it. It too returns once that is enforced.
func (c *Client) ExtendNetwork(ctx context.Context, sandbox string, more ExtendNetwork) (Network, error) {
	return call[Network](ctx, c, http.MethodPatch, sandboxPath(sandbox)+"/network", more)
}

// Ceiling describes the ceiling of ScopeOrg or ScopeProject.
func (c *Client) Ceiling(ctx context.Context, scope Scope) (Ceiling, error) {
	return call[Ceiling](ctx, c, http.MethodGet, withQuery("/ceiling", map[string]string{"scope": string(scope)}), nil)
}

// SetCeiling needs an admin key. The zero Ceiling removes it.
func (c *Client) SetCeiling(ctx context.Context, scope Scope, ceiling Ceiling) (Ceiling, error) {
	return call[Ceiling](ctx, c, http.MethodPut, withQuery("/ceiling", map[string]string{"scope": string(scope)}), ceiling)
}

func (o Owner) path(route, cursor string) string {
	return withQuery(route, map[string]string{"scope": string(o.Scope), "user_id": o.UserID, "sandbox": o.Sandbox, "cursor": cursor})
}

func credentialPath(owner Owner, name string) string {
	return owner.path("/credentials/"+url.PathEscape(name), "")
}

// SetCredential stores a credential, or replaces it whole.
func (c *Client) SetCredential(ctx context.Context, owner Owner, name string, set SetCredential) (Credential, error) {
	return call[Credential](ctx, c, http.MethodPut, credentialPath(owner, name), set)
}

// Credential describes one credential, without its value.
func (c *Client) Credential(ctx context.Context, owner Owner, name string) (Credential, error) {
	return call[Credential](ctx, c, http.MethodGet, credentialPath(owner, name), nil)
}

// Credentials returns a page of one scope's credentials. The zero Owner lists all
// that the project can use.
func (c *Client) Credentials(ctx context.Context, owner Owner, cursor string) (Page[Credential], error) {
	return call[Page[Credential]](ctx, c, http.MethodGet, owner.path("/credentials", cursor), nil)
}

// DeleteCredential returns once the requests that carry it are closed. It may be repeated.
func (c *Client) DeleteCredential(ctx context.Context, owner Owner, name string) error {
	return c.remove(ctx, credentialPath(owner, name))
}

// Audit returns a page of the audit log, newest first.
func (c *Client) Audit(ctx context.Context, filter AuditFilter) (Page[AuditEvent], error) {
	parameters := map[string]string{
		"sandbox": filter.Sandbox, "user_id": filter.UserID, "credential": filter.Credential, "host": filter.Host,
		"actor": filter.Actor, "verdict": string(filter.Verdict), "cursor": filter.Cursor,
		"organisation": filter.Organisation, "project": filter.Project,
	}
	for name, at := range map[string]time.Time{"since": filter.Since, "until": filter.Until} {
		if !at.IsZero() {
			parameters[name] = at.Format(time.RFC3339Nano)
		}
	}
	if filter.Limit != 0 {
		parameters["limit"] = strconv.Itoa(filter.Limit)
	}
	return call[Page[AuditEvent]](ctx, c, http.MethodGet, withQuery("/audit", parameters), nil)
}
