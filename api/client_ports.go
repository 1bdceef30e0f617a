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
	return wholeList[Port](ctx, c, sandboxPath(sandbox)+"/ports")
}

// RemovePort takes a port's URL away, and revokes its tokens.
func (c *Client) RemovePort(ctx context.Context, sandbox string, port int) error {
	return c.remove(ctx, portPath(sandbox, port))
}

// CreatePortToken makes a token and a link for an exposed port.
func (c *Client) CreatePortToken(ctx context.Context, sandbox string, port int, create CreatePortToken) (PortToken, error) {
	return call[PortToken](ctx, c, http.MethodPost, portPath(sandbox, port)+"/tokens", create)
}

// PortTokens lists a port's live tokens, newest first and without their secrets.
func (c *Client) PortTokens(ctx context.Context, sandbox string, port int) ([]PortToken, error) {
	return wholeList[PortToken](ctx, c, portPath(sandbox, port)+"/tokens")
}

// RevokePortToken ends the token with this id, and the connections that it opened.
func (c *Client) RevokePortToken(ctx context.Context, sandbox string, port int, id string) error {
	return c.remove(ctx, portPath(sandbox, port)+"/tokens/"+url.PathEscape(id))
}
