package hostapi

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// Gateway is a host's egress, as the control plane drives it. A gateway keeps
// policies only in memory, so after a restart its guests have no network until
// each is enforced again.
type Gateway interface {
	// Enforce returns once the policy holds and the connections that it forbids are
	// closed. An older revision than the gateway has changes nothing.
	Enforce(ctx context.Context, egress Egress) (Enforced, error)
	// Cut closes a sandbox's network and revokes its Vault token.
	Cut(ctx context.Context, sandbox Sandbox) error
	// Policies lists what the gateway enforces.
	Policies(ctx context.Context) ([]Enforced, error)
	// Audit discards the batch named stored, if any, and returns the oldest left.
	Audit(ctx context.Context, stored string) (AuditBatch, error)
	// Traffic discards the batch that has been stored, if any, and returns the oldest left.
	Traffic(ctx context.Context, stored BatchID) (TrafficBatch, error)
	// Idle says how long each sandbox has had no call, open stream or egress traffic.
	Idle(ctx context.Context, sandboxes []Sandbox) (Idleness, error)
}

// Egress is all that decides a sandbox's traffic.
type Egress struct {
	Sandbox  Sandbox  `json:"sandbox"`
	Revision Revision `json:"revision"`
	// Project is "organisation/project", by which an operator opens private ranges.
	Project        string       `json:"project"`
	Allow          []api.Rule   `json:"allow"`
	Deny           []api.Rule   `json:"deny"`
	OrgCeiling     *api.Ceiling `json:"org_ceiling,omitempty"`
	ProjectCeiling *api.Ceiling `json:"project_ceiling,omitempty"`
	Credentials    []Credential `json:"credentials"`
	Headers        *Headers     `json:"headers,omitempty"`
	// Grant can be exchanged, briefly, for a Vault token with the sandbox's scopes.
	Grant string `json:"grant,omitempty"`
	// GuestWait is how long the call may wait for the guest to take its root and placeholders.
	GuestWait time.Duration `json:"guest_wait,omitempty"`
	// Root is the id of the authority that the guest trusts, or "" if it has none yet.
	Root string `json:"root,omitempty"`
}

// Credential tells the gateway which requests need a secret, and where it is. The
// terms that are stored with the secret have the last word.
type Credential struct {
	Name string `json:"name"`
	// Scope is a vaultinject.Scope.
	Scope string `json:"scope"`
	// Version rises with each change through the API.
	Version int64     `json:"version"`
	Terms   api.Terms `json:"terms"`
}

// Headers tells the gateway which requests get headers, and where their values are.
// The hosts that are stored with the values have the last word.
type Headers struct {
	api.HeaderRules
	// Scope is a vaultinject.Scope.
	Scope string `json:"scope"`
	// Secrets has the revision of each that the rules name and that exists.
	Secrets map[string]int64 `json:"secrets,omitempty"`
}

// Revision orders a sandbox's policies.
type Revision struct {
	// Own counts changes to the sandbox's network.
	Own int64 `json:"own"`
	// Inherited counts changes to its ceilings, and to the credentials and secrets that it names.
	Inherited int64 `json:"inherited"`
}

// Before reports whether r is the older.
func (r Revision) Before(other Revision) bool {
	return cmp.Or(cmp.Compare(r.Own, other.Own), cmp.Compare(r.Inherited, other.Inherited)) < 0
}

// Enforced is the state of one sandbox's egress.
type Enforced struct {
	Sandbox  Sandbox  `json:"sandbox"`
	Revision Revision `json:"revision"`
	Root     string   `json:"root,omitempty"`
	// NeedsGrant is set while it has credentials and no Vault token.
	NeedsGrant bool `json:"needs_grant,omitempty"`
	// Unprepared says why the guest lacks the root or its placeholders, if it does.
	Unprepared string `json:"unprepared,omitempty"`
	// Unleased comes alone, from a gateway that has taken no policy since it has no lease.
	Unleased bool `json:"unleased,omitempty"`
}

// AuditBatch is events that the gateway keeps until told that they are stored.
type AuditBatch struct {
	// Name is "" when none are waiting.
	Name   string           `json:"name"`
	Events []api.AuditEvent `json:"events"`
	// Traffic asks for that to be collected too.
	Traffic bool `json:"traffic,omitempty"`
}

const (
	enforcePath  = "/v1/egress/enforce"
	cutPath      = "/v1/egress/cut"
	policiesPath = "/v1/egress/policies"
	auditPath    = "/v1/egress/audit"
)

// RouteGateway serves gateway on mux.
func RouteGateway(mux *http.ServeMux, gateway Gateway) {
	mux.Handle("POST "+enforcePath, handle(gateway.Enforce))
	mux.Handle("POST "+auditPath, handle(gateway.Audit))
	mux.Handle("POST "+trafficPath, handle(gateway.Traffic))
	mux.Handle("POST "+cutPath, handleOrder(gateway.Cut))
	mux.Handle("POST "+idlePath, handle(gateway.Idle))
	mux.Handle("POST "+policiesPath, handle(func(ctx context.Context, _ struct{}) ([]Enforced, error) { return gateway.Policies(ctx) }))
}

// Enforce implements Gateway.
func (c Client) Enforce(ctx context.Context, egress Egress) (Enforced, error) {
	return call[Enforced](ctx, c, enforcePath, egress)
}

// Cut implements Gateway.
func (c Client) Cut(ctx context.Context, sandbox Sandbox) error {
	return order(ctx, c, cutPath, sandbox)
}

// Policies implements Gateway.
func (c Client) Policies(ctx context.Context) ([]Enforced, error) {
	return call[[]Enforced](ctx, c, policiesPath, struct{}{})
}

// Audit implements Gateway.
func (c Client) Audit(ctx context.Context, stored string) (AuditBatch, error) {
	return call[AuditBatch](ctx, c, auditPath, stored)
}
