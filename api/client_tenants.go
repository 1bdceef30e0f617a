package api

import (
	"context"
	"net/http"
	"net/url"
)

func organisationPath(name string) string { return "/organisations/" + url.PathEscape(name) }

func projectPath(organisation, name string) string {
	return organisationPath(organisation) + "/projects/" + url.PathEscape(name)
}

// Usage describes the key's project and its organisation, with their quotas and usage.
func (c *Client) Usage(ctx context.Context) (Standing, error) {
	return call[Standing](ctx, c, http.MethodGet, "/usage", nil)
}

// CreateOrganisation needs an operator key.
func (c *Client) CreateOrganisation(ctx context.Context, create CreateTenant) (Organisation, error) {
	return call[Organisation](ctx, c, http.MethodPost, "/organisations", create)
}

// Organisations returns one page, by name. Only an operator key sees more than its own.
func (c *Client) Organisations(ctx context.Context, cursor string) (Page[Organisation], error) {
	return call[Page[Organisation]](ctx, c, http.MethodGet, "/organisations"+cursorQuery(cursor), nil)
}

// Organisation describes one organisation.
func (c *Client) Organisation(ctx context.Context, name string) (Organisation, error) {
	return call[Organisation](ctx, c, http.MethodGet, organisationPath(name), nil)
}

// SetOrganisationQuota replaces the whole quota. It needs an operator key.
func (c *Client) SetOrganisationQuota(ctx context.Context, name string, quota Quota) (Organisation, error) {
	return call[Organisation](ctx, c, http.MethodPut, organisationPath(name)+"/quota", quota)
}

// DeleteOrganisation refuses one that has a project. It needs an operator key.
func (c *Client) DeleteOrganisation(ctx context.Context, name string) error {
	return c.remove(ctx, organisationPath(name))
}

// CreateProject needs an admin key.
func (c *Client) CreateProject(ctx context.Context, organisation string, create CreateTenant) (Project, error) {
	return call[Project](ctx, c, http.MethodPost, organisationPath(organisation)+"/projects", create)
}

// Projects returns one page, by name. A key below admin sees only its own.
func (c *Client) Projects(ctx context.Context, organisation, cursor string) (Page[Project], error) {
	return call[Page[Project]](ctx, c, http.MethodGet, organisationPath(organisation)+"/projects"+cursorQuery(cursor), nil)
}

// Project describes one project.
func (c *Client) Project(ctx context.Context, organisation, name string) (Project, error) {
	return call[Project](ctx, c, http.MethodGet, projectPath(organisation, name), nil)
}

// SetProjectQuota replaces the whole quota. It needs an admin key.
func (c *Client) SetProjectQuota(ctx context.Context, organisation, name string, quota Quota) (Project, error) {
	return call[Project](ctx, c, http.MethodPut, projectPath(organisation, name)+"/quota", quota)
}

// DeleteProject refuses one that is not empty. It needs an admin key.
func (c *Client) DeleteProject(ctx context.Context, organisation, name string) error {
	return c.remove(ctx, projectPath(organisation, name))
}

// WhoAmI describes the client's own key or token.
func (c *Client) WhoAmI(ctx context.Context) (Key, error) {
	return call[Key](ctx, c, http.MethodGet, "/whoami", nil)
}

// CreateKey needs an admin key.
func (c *Client) CreateKey(ctx context.Context, create CreateKey) (IssuedKey, error) {
	return call[IssuedKey](ctx, c, http.MethodPost, "/keys", create)
}

// Keys returns one page of the keys that the client manages, newest first. Either name may be "".
func (c *Client) Keys(ctx context.Context, organisation, project, cursor string) (Page[Key], error) {
	return call[Page[Key]](ctx, c, http.MethodGet, withQuery("/keys", map[string]string{"organisation": organisation, "project": project, "cursor": cursor}), nil)
}

// DescribeKey describes one key, by its id.
func (c *Client) DescribeKey(ctx context.Context, id string) (Key, error) {
	return call[Key](ctx, c, http.MethodGet, "/keys/"+url.PathEscape(id), nil)
}

// RevokeKey ends a key and the tokens that it made. It may be repeated.
func (c *Client) RevokeKey(ctx context.Context, id string) error {
	return c.remove(ctx, "/keys/"+url.PathEscape(id))
}

// CreateToken makes a token that works inside one sandbox. A Client takes it as its Key.
func (c *Client) CreateToken(ctx context.Context, sandbox string, create CreateToken) (IssuedToken, error) {
	return call[IssuedToken](ctx, c, http.MethodPost, sandboxPath(sandbox)+"/tokens", create)
}

// Tokens lists a sandbox's tokens that still work, newest first.
func (c *Client) Tokens(ctx context.Context, sandbox string) ([]Key, error) {
	return wholeList[Key](ctx, c, sandboxPath(sandbox)+"/tokens")
}

// RevokeToken ends a token, by its id.
func (c *Client) RevokeToken(ctx context.Context, sandbox, id string) error {
	return c.remove(ctx, sandboxPath(sandbox)+"/tokens/"+url.PathEscape(id))
}
