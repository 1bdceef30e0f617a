package rest

import (
	"context"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

// OwnerQuery picks a scope. With none of it, that is the key's project.
type OwnerQuery struct {
	Scope   api.Scope `query:"scope" enum:"org,project,user,sandbox"`
	UserID  string    `query:"user_id" maxLength:"256"`
	Sandbox string    `query:"sandbox" maxLength:"64"`
}

// Resolve implements huma.Resolver.
func (*OwnerQuery) Resolve(ctx huma.Context) []error { return requireValues(ctx) }

// requireValues refuses an empty parameter. That is usually an unset variable, and
// would give one user's credential, or one user's events, to the whole project.
func requireValues(ctx huma.Context) (errs []error) {
	url := ctx.URL()
	for name, values := range url.Query() {
		if name != "cursor" && (len(values) > 1 && name != "metadata" || slices.Contains(values, "")) {
			errs = append(errs, &huma.ErrorDetail{Location: "query." + name, Message: "give it one value, or leave it out"})
		}
	}
	return errs
}

// CredentialPath names a credential.
type CredentialPath struct {
	Name string `path:"name" maxLength:"256"`
	OwnerQuery
}

type credentialInput struct {
	CredentialPath
	Body api.SetCredential
}

type credentialsInput struct {
	OwnerQuery
	Paging
}

func (s *server) routeCredentials() {
	route(s, huma.Operation{
		OperationID: "listCredentials", Method: http.MethodGet, Path: "/credentials",
		Summary: "List one scope's credentials, or all that the project can use",
	}, func(ctx context.Context, caller controlplane.Caller, in *credentialsInput) (*body[api.Page[api.Credential]], error) {
		return reply(s.service.Credentials(ctx, caller, api.Owner(in.OwnerQuery), in.Cursor, in.Limit))
	})
	route(s, huma.Operation{OperationID: "getCredential", Method: http.MethodGet, Path: "/credentials/{name}", Summary: "Describe a credential, without its value"},
		func(ctx context.Context, caller controlplane.Caller, in *CredentialPath) (*body[api.Credential], error) {
			return reply(s.service.Credential(ctx, caller, api.Owner(in.OwnerQuery), in.Name))
		})
	route(s, huma.Operation{
		OperationID: "setCredential", Method: http.MethodPut, Path: "/credentials/{name}", MaxBodyBytes: 256 << 10,
		Summary: "Store a credential, or replace it whole",
	}, func(ctx context.Context, caller controlplane.Caller, in *credentialInput) (*body[api.Credential], error) {
		return reply(s.service.SetCredential(ctx, caller, api.Owner(in.OwnerQuery), in.Name, in.Body))
	})
	route(s, huma.Operation{
		OperationID: "deleteCredential", Method: http.MethodDelete, Path: "/credentials/{name}", DefaultStatus: http.StatusNoContent,
		Summary: "Revoke a credential, and close the requests that carry it",
	}, func(ctx context.Context, caller controlplane.Caller, in *CredentialPath) (*struct{}, error) {
		return nil, s.service.DeleteCredential(ctx, caller, api.Owner(in.OwnerQuery), in.Name)
	})
}
