package rest

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

const portRoute = "/sandboxes/{id}/ports/{port}"

// PortPath names a sandbox's port.
type PortPath struct {
	SandboxPath
	Port int `path:"port" minimum:"1" maximum:"65535"`
}

type exposeInput struct {
	PortPath
	Body *api.ExposePort
}

type removePortInput struct {
	PortPath
	Idempotent
}

type createPortTokenInput struct {
	PortPath
	Idempotent
	Body *api.CreatePortToken
}

type revokePortTokenInput struct {
	PortPath
	Idempotent
	Token string `path:"token" maxLength:"32" doc:"The token's id, and not its secret."`
}

func (s *server) routePorts() {
	route(s, huma.Operation{OperationID: "listPorts", Method: http.MethodGet, Path: "/sandboxes/{id}/ports", Summary: "List a sandbox's exposed ports"},
		func(ctx context.Context, caller controlplane.Caller, in *SandboxPath) (*body[api.Page[api.Port]], error) {
			return wholeList(s.service.Ports(ctx, caller, in.Sandbox))
		})
	route(s, huma.Operation{OperationID: "exposePort", Method: http.MethodPut, Path: portRoute, Summary: "Give a port a URL, or replace its settings"},
		func(ctx context.Context, caller controlplane.Caller, in *exposeInput) (*body[api.Port], error) {
			return reply(s.service.ExposePort(ctx, caller, in.Sandbox, in.Port, *cmp.Or(in.Body, &api.ExposePort{})))
		})
	route(s, huma.Operation{OperationID: "getPort", Method: http.MethodGet, Path: portRoute, Summary: "Describe an exposed port"},
		func(ctx context.Context, caller controlplane.Caller, in *PortPath) (*body[api.Port], error) {
			return reply(s.service.Port(ctx, caller, in.Sandbox, in.Port))
		})
	route(s, huma.Operation{OperationID: "removePort", Method: http.MethodDelete, Path: portRoute, Summary: "Take a port's URL away, and revoke its tokens"},
		func(ctx context.Context, caller controlplane.Caller, in *removePortInput) (*struct{}, error) {
			return nil, s.service.RemovePort(ctx, in.on(caller), in.Sandbox, in.Port)
		})
	route(s, huma.Operation{OperationID: "createPortToken", Method: http.MethodPost, Path: portRoute + "/tokens", DefaultStatus: http.StatusCreated, Summary: "Make a token and a link that open a port"},
		func(ctx context.Context, caller controlplane.Caller, in *createPortTokenInput) (*secret[api.PortToken], error) {
			return replyInSecret(s.service.CreatePortToken(ctx, in.on(caller), in.Sandbox, in.Port, *cmp.Or(in.Body, &api.CreatePortToken{})))
		})
	route(s, huma.Operation{OperationID: "listPortTokens", Method: http.MethodGet, Path: portRoute + "/tokens", Summary: "List a port's live tokens, without their secrets"},
		func(ctx context.Context, caller controlplane.Caller, in *PortPath) (*body[api.Page[api.PortToken]], error) {
			return wholeList(s.service.PortTokens(ctx, caller, in.Sandbox, in.Port))
		})
	route(s, huma.Operation{OperationID: "revokePortToken", Method: http.MethodDelete, Path: portRoute + "/tokens/{token}", Summary: "Revoke a port's token"},
		func(ctx context.Context, caller controlplane.Caller, in *revokePortTokenInput) (*struct{}, error) {
			return nil, s.service.RevokePortToken(ctx, in.on(caller), in.Sandbox, in.Port, in.Token)
		})
	route(s, huma.Operation{
		OperationID: "dialPort", Method: http.MethodGet, Path: portRoute + "/socket", Summary: "Connect to any TCP port of a sandbox, by WebSocket",
		DefaultStatus: http.StatusSwitchingProtocols,
		Responses:     map[string]*huma.Response{"101": {Description: "Binary messages are the bytes. The text message eof ends one direction."}, "default": s.problemResponse()},
	}, s.dialPort)
}
