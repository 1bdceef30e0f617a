package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

func portPath(sandbox string, port int) string {
	return sandboxPath(sandbox) + "/ports/" + strconv.Itoa(port)
}

// ExposePort gives a port its URL, or replaces the settings of one that has it.
func (c *Client) ExposePort(ctx context.Context, sandbox string, port int, expose ExposePort) (Port, error) {
	return call[Port](ctx, c, http.MethodPut, portPath(sandbox, port), expose)
}

// Port describes an exposed port.
func (c *Client) Port(ctx context.Context, sandbox string, port int) (Port, error) {
	return call[Port](ctx, c, http.MethodGet, portPath(sandbox, port), nil)
}

// Ports lists a sandbox's exposed ports, by number.
func (c *Client) Ports(ctx context.Context, sandbox string) ([]Port, error) {
	page, err := call[Page[Port]](ctx, c, http.MethodGet, sandboxPath(sandbox)+"/ports", nil)
	return page.Items, err
}

// RemovePort takes a port's URL away, and revokes its tokens.
func (c *Client) RemovePort(ctx context.Context, sandbox string, port int) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, portPath(sandbox, port), nil)
	return err
}

// CreatePortToken makes a token and a link for an exposed port.
func (c *Client) CreatePortToken(ctx context.Context, sandbox string, port int, create CreatePortToken) (PortToken, error) {
	return call[PortToken](ctx, c, http.MethodPost, portPath(sandbox, port)+"/tokens", create)
}

// PortTokens lists a port's live tokens, newest first and without their secrets.
func (c *Client) PortTokens(ctx context.Context, sandbox string, port int) ([]PortToken, error) {
	page, err := call[Page[PortToken]](ctx, c, http.MethodGet, portPath(sandbox, port)+"/tokens", nil)
	return page.Items, err
}

// RevokePortToken ends the token with this id, and the connections that it opened.
func (c *Client) RevokePortToken(ctx context.Context, sandbox string, port int, id string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, portPath(sandbox, port)+"/tokens/"+url.PathEscape(id), nil)
	return err
}
