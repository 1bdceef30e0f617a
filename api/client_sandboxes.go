package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

func sandboxPath(id string) string { return "/sandboxes/" + url.PathEscape(id) }

// CreateSandbox returns once the sandbox can run a command. If ctx ends first, it
// takes up to five seconds more to delete what it began.
func (c *Client) CreateSandbox(ctx context.Context, create CreateSandbox) (Sandbox, error) {
	r, err := newRequest(http.MethodPost, "/sandboxes", create)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return Sandbox{}, err
	}
	sandbox, err := exchange[Sandbox](ctx, c, r)
	if err == nil || ctx.Err() == nil {
		return sandbox, err
	}
	// The server carries on with a create that has a key, and the key gives its id.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	r.header.Set("Prefer", "respond-async")
	if begun, recallErr := exchange[Sandbox](ctx, c, r); recallErr == nil {
		_ = c.DeleteSandbox(ctx, begun.ID)
	}
	return Sandbox{}, err
}

// Sandbox describes one sandbox.
func (c *Client) Sandbox(ctx context.Context, id string) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodGet, sandboxPath(id), nil)
}

// Sandboxes returns one page of the project's sandboxes, newest first.
func (c *Client) Sandboxes(ctx context.Context, filter SandboxFilter) (Page[Sandbox], error) {
	return call[Page[Sandbox]](ctx, c, http.MethodGet, filter.path(), nil)
}

// DeleteSandboxes deletes all that match. The filter must not be empty, nor have a Cursor or a Limit.
func (c *Client) DeleteSandboxes(ctx context.Context, filter SandboxFilter) (Deleted, error) {
	return call[Deleted](ctx, c, http.MethodDelete, filter.path(), nil)
}

func (filter SandboxFilter) path() string {
	query := url.Values{}
	for name, value := range map[string]string{"state": string(filter.State), "user_id": filter.UserID, "cursor": filter.Cursor} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if filter.Limit != 0 {
		query.Set("limit", strconv.Itoa(filter.Limit))
	}
	for key, value := range filter.Metadata {
		query.Add("metadata", key+"="+value)
	}
	return "/sandboxes?" + query.Encode()
}

// SandboxEvents lists a sandbox's changes of state, oldest first.
func (c *Client) SandboxEvents(ctx context.Context, id string) ([]SandboxEvent, error) {
	return wholeList[SandboxEvent](ctx, c, sandboxPath(id)+"/events")
}

// UpdateSandbox renews a sandbox's time to live, or changes its settings.
func (c *Client) UpdateSandbox(ctx context.Context, id string, update UpdateSandbox) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodPatch, sandboxPath(id), update)
}

// PauseSandbox returns once the VM has stopped.
func (c *Client) PauseSandbox(ctx context.Context, id string) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodPost, sandboxPath(id)+"/pause", nil)
}

// WakeSandbox returns once a paused, suspended or failed sandbox runs, with the right time.
func (c *Client) WakeSandbox(ctx context.Context, id string, wake Wake) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodPost, sandboxPath(id)+"/wake", wake)
}

// DeleteSandbox returns once the VM and its files are gone. It may be repeated.
func (c *Client) DeleteSandbox(ctx context.Context, id string) error {
	return c.remove(ctx, sandboxPath(id))
}

// Pools lists the warm pools.
func (c *Client) Pools(ctx context.Context) ([]Pool, error) {
	return wholeList[Pool](ctx, c, "/pools")
}
