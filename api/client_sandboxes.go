package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

func sandboxPath(id string) string { return "/sandboxes/" + url.PathEscape(id) }

// CreateSandbox returns once the sandbox can run a command.
func (c *Client) CreateSandbox(ctx context.Context, create CreateSandbox) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodPost, "/sandboxes", create)
}

// Sandbox describes one sandbox.
func (c *Client) Sandbox(ctx context.Context, id string) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodGet, sandboxPath(id), nil)
}

// Sandboxes returns one page of the project's sandboxes, newest first.
func (c *Client) Sandboxes(ctx context.Context, filter SandboxFilter) (Page[Sandbox], error) {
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
	return call[Page[Sandbox]](ctx, c, http.MethodGet, "/sandboxes?"+query.Encode(), nil)
}

// SandboxEvents lists a sandbox's changes of state, oldest first.
func (c *Client) SandboxEvents(ctx context.Context, id string) ([]SandboxEvent, error) {
	page, err := call[Page[SandboxEvent]](ctx, c, http.MethodGet, sandboxPath(id)+"/events", nil)
	return page.Items, err
}

// DeleteSandbox returns once the VM and its files are gone. It may be repeated.
func (c *Client) DeleteSandbox(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, sandboxPath(id), nil)
	return err
}

// Pools lists the warm pools.
func (c *Client) Pools(ctx context.Context) ([]Pool, error) {
	page, err := call[Page[Pool]](ctx, c, http.MethodGet, "/pools", nil)
	return page.Items, err
}
