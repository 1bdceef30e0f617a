package rest

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

type createKeyInput struct {
	Idempotent
	Body api.CreateKey
}

type keysInput struct {
	TenantQuery
	Paging
}

func (*keysInput) Resolve(ctx huma.Context) []error { return requireValues(ctx) }

type keyPath struct {
	ID string `path:"key" maxLength:"64" doc:"Its id."`
}

type createTokenInput struct {
	SandboxPath
	Idempotent
	Body *api.CreateToken
}

type tokenPath struct {
	SandboxPath
	ID string `path:"token" maxLength:"64" doc:"Its id."`
}

// secret is a response that no cache may keep.
type secret[T any] struct {
	CacheControl string `header:"Cache-Control"`
	Body         T
}

func replyInSecret[T any](value T, err error) (*secret[T], error) {
	return &secret[T]{"no-store", value}, err
}

func (s *server) routeKeys() {
	route(s, huma.Operation{OperationID: "whoAmI", Method: http.MethodGet, Path: "/whoami", Summary: "Describe the caller's own key or token"},
		func(ctx context.Context, caller controlplane.Caller, _ *struct{}) (*body[api.Key], error) {
			return reply(s.service.WhoAmI(ctx, caller))
		})
	route(s, huma.Operation{OperationID: "createKey", Method: http.MethodPost, Path: "/keys", DefaultStatus: http.StatusCreated, Summary: "Make an API key"},
		func(ctx context.Context, caller controlplane.Caller, in *createKeyInput) (*secret[api.IssuedKey], error) {
			return replyInSecret(s.service.CreateKey(ctx, in.on(caller), in.Body))
		})
	route(s, huma.Operation{OperationID: "listKeys", Method: http.MethodGet, Path: "/keys", Summary: "List the keys that the caller manages, newest first"},
		func(ctx context.Context, caller controlplane.Caller, in *keysInput) (*body[api.Page[api.Key]], error) {
			return reply(s.service.Keys(ctx, caller, in.Organisation, in.Project, in.Cursor, in.Limit))
		})
	route(s, huma.Operation{OperationID: "getKey", Method: http.MethodGet, Path: "/keys/{key}", Summary: "Describe a key, without its secret"},
		func(ctx context.Context, caller controlplane.Caller, in *keyPath) (*body[api.Key], error) {
			return reply(s.service.Key(ctx, caller, in.ID))
		})
	route(s, huma.Operation{OperationID: "revokeKey", Method: http.MethodDelete, Path: "/keys/{key}", Summary: "Revoke a key and the tokens that it made, and end their streams"},
		func(ctx context.Context, caller controlplane.Caller, in *keyPath) (*struct{}, error) {
			return nil, s.service.RevokeKey(ctx, caller, in.ID)
		})
}

func (s *server) routeTokens() {
	const tokens = "/sandboxes/{id}/tokens"
	route(s, huma.Operation{OperationID: "createToken", Method: http.MethodPost, Path: tokens, DefaultStatus: http.StatusCreated, Summary: "Make a token that works only inside this sandbox"},
		func(ctx context.Context, caller controlplane.Caller, in *createTokenInput) (*secret[api.IssuedToken], error) {
			return replyInSecret(s.service.CreateToken(ctx, in.on(caller), in.Sandbox, *cmp.Or(in.Body, &api.CreateToken{})))
		})
	route(s, huma.Operation{OperationID: "listTokens", Method: http.MethodGet, Path: tokens, Summary: "List a sandbox's tokens that still work, without their secrets"},
		func(ctx context.Context, caller controlplane.Caller, in *SandboxPath) (*body[api.Page[api.Key]], error) {
			return wholeList(s.service.Tokens(ctx, caller, in.Sandbox))
		})
	route(s, huma.Operation{OperationID: "revokeToken", Method: http.MethodDelete, Path: tokens + "/{token}", Summary: "Revoke a token, and end its streams"},
		func(ctx context.Context, caller controlplane.Caller, in *tokenPath) (*struct{}, error) {
			return nil, s.service.RevokeToken(ctx, caller, in.Sandbox, in.ID)
		})
}
