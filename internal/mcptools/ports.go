package mcptools

import (
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/yurt-sandbox/yurt/api"
)

type exposeInput struct {
	target
	Port   int  `json:"port" jsonschema:"The port that the server listens on, at any address."`
	Public bool `json:"public,omitempty" jsonschema:"Let in anyone who has the URL, with no token."`
}

func (s *server) addPortTool() {
	description := "Get a link at which the user can open an HTTP or WebSocket server that runs in a sandbox. Start the server with run_command. " +
		"To try it yourself, run curl against localhost instead."
	if !s.PublicPorts {
		description += " Links are private: this server refuses public."
	}
	add(s, mcp.Tool{
		Name: "expose_port", Title: "Expose a port", Description: description,
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(true)},
	}, func(a arguments) { a.between("port", 1, 65535) }, s.expose)
}

func (s *server) expose(ctx context.Context, in exposeInput) ([]mcp.Content, error) {
	if in.Public && !s.PublicPorts {
		return nil, errors.New("this server's policy allows no public port. Leave public out to get a private link, or ask the user to set public-ports")
	}
	id, err := s.enter(ctx, in.target)
	if err != nil {
		return nil, err
	}
	// Exposing replaces all of a port's settings, and the user may have limited who frames it.
	port, err := s.client.Port(ctx, id, in.Port)
	if err == nil || api.CodeOf(err) == api.CodePortNotFound {
		port.Public = in.Public
		port, err = s.client.ExposePort(ctx, id, in.Port, port.ExposePort)
	}
	if err != nil || in.Public {
		return say("Port %d is open to anyone, for as long as the sandbox lasts, at %s", in.Port, port.URL), err
	}
	token, err := s.client.CreatePortToken(ctx, id, in.Port, api.CreatePortToken{})
	return say("Port %d is private. This link holds its token, so give it only to the user. It works until %s, or until the sandbox is deleted: %s",
		in.Port, token.ExpiresAt.Format(time.RFC3339), token.Link), err
}
