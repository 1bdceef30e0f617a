package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/policy"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

const (
	maxListedCredentials = 32
	maxPolicyBytes       = 256 << 10
)

// scopes is widest first.
var scopes = []api.Scope{api.ScopeOrg, api.ScopeProject, api.ScopeUser, api.ScopeSandbox}

// SetNetwork returns once the gateway enforces the new policy. If it cannot, the old
// one is put back, so that a call which failed does not take effect later.
func (s *Service) SetNetwork(ctx context.Context, caller Caller, id string, network api.Network) (api.Network, error) {
	row, err := s.owned(ctx, caller, id)
	var kept *api.HeaderRules
	if given := headersID(&network); given != "" && given == headersID(row.Network) {
		if asJSON(network.Headers) != asJSON(row.Network.Headers) {
			return network, invalid("headers has been edited, and can be changed only through E2B's API; send it back as it is, or leave it out to remove every rule")
		}
		kept, network.Headers = row.Network.Headers, nil
	}
	if err == nil {
		network, err = standardNetwork(network)
	}
	if err == nil {
		err = s.requireCredentials(ctx, store.Owner{Tenant: caller.Tenant, UserID: row.UserID, Sandbox: id}, network.Credentials)
	}
	if network.Headers = kept; err != nil {
		return network, err
	}
	return network, s.replaceNetwork(ctx, caller, row, network)
}

var errNetworkContested = api.Problemf(api.CodeUnavailable, "other calls keep changing this sandbox's network; try again")

func (s *Service) replaceNetwork(ctx context.Context, caller Caller, row store.Sandbox, network api.Network) error {
	settled, err := s.changeNetwork(ctx, caller, row, func(change store.Change) (store.NetworkVersion, error) {
		return s.store.SetNetwork(s.life, network, change)
	})
	if settled && headersID(row.Network) != headersID(&network) {
		s.dropHeaders(s.life, row.Project, row.Network)
	}
	return err
}

// changeNetwork outlasts its request, since hanging up must not leave the record and the gateway apart.
func (s *Service) changeNetwork(request context.Context, caller Caller, row store.Sandbox, record func(store.Change) (store.NetworkVersion, error)) (enforced bool, _ error) {
	ctx, id := s.outlast(request), row.ID
	for deadline := time.Now().Add(enforcePatience); ; {
		set, err := record(networkChange(caller, row, "network.set", api.Network{}))
		if errors.Is(err, store.ErrConflict) {
			if row, err = s.store.Sandbox(ctx, id); err == nil && (row.State.HasVM() || row.State == api.StateSuspended) {
				err = errNetworkContested
			} else if err == nil {
				err = notRunning(row)
			}
		}
		if err != nil {
			return false, err
		}
		d, err := s.deliver(ctx, id, deadline, updateGuestWait)
		switch {
		case err != nil:
			return false, s.withdraw(networkChange(caller, row, "network.restore", set.Network), set.Version, s.undelivered(d, err, "the earlier policy has been put back; try again"))
		case d.ended() || d.state.Revision.Own == set.Version:
			s.grant(ctx, d)
			return true, s.store.SettleNetwork(ctx, id, set.Version, set.Network)
		case time.Now().After(deadline):
			return false, errNetworkContested
		}
		// Another call overtook this one, and may yet fail and withdraw both.
	}
}

// withdraw puts back the last policy that was enforced, and returns cause.
func (s *Service) withdraw(change store.Change, version int64, cause error) error {
	if err := s.store.RestoreNetwork(s.life, version, change); err != nil && !errors.Is(err, store.ErrConflict) {
		return api.Problemf(api.CodeUnavailable, "the policy could be neither enforced nor withdrawn, and may still take effect; set it again")
	}
	// The gateway may have taken the policy and failed only to say so.
	go s.repair(change.Sandbox)
	return cause
}

func networkChange(caller Caller, row store.Sandbox, action string, network api.Network) store.Change {
	return store.Change{Tenant: caller.Tenant, Actor: caller.KeyID, Action: action, Detail: asJSON(network), Sandbox: row.ID, UserID: row.UserID}
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func standardLists(allow, deny []api.Rule) (_, _ []api.Rule, err error) {
	allow, allowErr := policy.Standardise("allow", allow)
	deny, denyErr := policy.Standardise("deny", deny)
	if err := cmp.Or(allowErr, denyErr); err != nil {
		return nil, nil, invalid("%v", err)
	}
	return allow, deny, tooLarge("the policy", len(asJSON(allow))+len(asJSON(deny)), maxPolicyBytes)
}

func standardNetwork(network api.Network) (standard api.Network, err error) {
	if network.Headers != nil {
		return network, invalid("headers can be set only through E2B's API, and kept only by the sandbox that has them; leave it out, or use credentials")
	}
	if standard.Allow, standard.Deny, err = standardLists(network.Allow, network.Deny); err != nil {
		return network, err
	}
	if len(network.Credentials) > maxListedCredentials {
		return network, api.Problemf(api.CodeTooLarge, "credentials has %d names, over the limit of %d", len(network.Credentials), maxListedCredentials)
	}
	for i, listed := range network.Credentials {
		listed = strings.TrimSpace(listed)
		name, widest := cutScope(listed)
		if err := vaultinject.CheckName(name); err != nil {
			return network, invalid("credentials[%d]: %v", i, err)
		}
		if !slices.Contains(scopes, widest) {
			return network, invalid("credentials[%d]: what follows the @ must be org, project, user or sandbox", i)
		}
		if slices.ContainsFunc(standard.Credentials, func(other string) bool { otherName, _ := cutScope(other); return otherName == name }) {
			return network, invalid("credentials lists %q twice", name)
		}
		standard.Credentials = append(standard.Credentials, listed)
	}
	return standard, nil
}

// optionalNetwork is standardNetwork, with nil for none.
func optionalNetwork(given *api.Network) (*api.Network, error) {
	network, err := standardNetwork(*cmp.Or(given, &api.Network{}))
	if len(network.Allow)+len(network.Deny)+len(network.Credentials) == 0 {
		return nil, err
	}
	return &network, err
}

func cutScope(listed string) (name string, widest api.Scope) {
	name, scope, limited := strings.Cut(listed, "@")
	if !limited {
		return name, api.ScopeOrg
	}
	return name, api.Scope(scope)
}

// narrowest picks the credential that an entry of a sandbox's list means.
func narrowest(candidates []store.Credential, listed string) (found *store.Credential) {
	name, widest := cutScope(listed)
	for _, candidate := range candidates {
		if candidate.Name == name && slices.Index(scopes, candidate.Kind()) >= slices.Index(scopes, widest) {
			found, widest = &candidate, candidate.Kind()
		}
	}
	return found
}

// candidates lists the credentials that a sandbox's list could mean.
func (s *Service) candidates(ctx context.Context, sandbox store.Owner, listed []string) ([]store.Credential, error) {
	if len(listed) == 0 {
		return nil, nil
	}
	names := make([]string, len(listed))
	for i := range listed {
		names[i], _ = cutScope(listed[i])
	}
	return s.store.CredentialsFor(ctx, sandbox, names)
}

func (s *Service) requireCredentials(ctx context.Context, sandbox store.Owner, listed []string) error {
	candidates, err := s.candidates(ctx, sandbox, listed)
	if err != nil {
		return err
	}
	for _, entry := range listed {
		if narrowest(candidates, entry) != nil {
			continue
		}
		name, widest := cutScope(entry)
		advice := fmt.Sprintf("store one with `yurt credential set %s`", name)
		if widest == api.ScopeUser && sandbox.UserID == "" {
			advice = "it has no user_id"
		}
		return api.Problemf(api.CodeCredentialNotFound, "the sandbox has no credential %q in its scopes; %s", entry, advice)
	}
	return nil
}
