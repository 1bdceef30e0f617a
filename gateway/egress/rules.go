package egress

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/policy"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// Rules is one revision of a sandbox's policy and credentials. It never changes.
type Rules struct {
	policy      *policy.Policy
	credentials []*vaultinject.Credential
	project     string
}

// Compile parses all of egress before any of it is used.
func Compile(egress hostapi.Egress) (_ *Rules, err error) {
	rules := &Rules{project: egress.Project}
	if rules.policy, err = policy.New(egress.Allow, egress.Deny, egress.ProjectCeiling, egress.OrgCeiling); err != nil {
		return nil, err
	}
	for _, credential := range egress.Credentials {
		compiled, err := vaultinject.Compile(credential)
		if err != nil {
			return nil, fmt.Errorf("credential %q: %w", credential.Name, err)
		}
		rules.credentials = append(rules.credentials, compiled)
	}
	headers, err := vaultinject.CompileHeaders(egress.Headers)
	if err != nil {
		return nil, err
	}
	rules.credentials = append(rules.credentials, headers...)
	return rules, nil
}

// route judges a connection to dialled. claimed is zero if it names no host.
func (r *Rules) route(dialled policy.Target, claimed policy.Host) (policy.Target, policy.Verdict) {
	if claimed == (policy.Host{}) {
		return dialled, r.policy.Decide(dialled)
	}
	named := policy.Target{Host: claimed, Port: dialled.Port}
	if slices.ContainsFunc(r.credentials, func(c *vaultinject.Credential) bool { return c.Binds(named) }) {
		if verdict := r.policy.Decide(named); verdict.Action != policy.Deny && !verdict.Exempt {
			verdict.Action = policy.Inspect
			return named, verdict
		}
	}
	return r.policy.Route(dialled, claimed)
}

func (r *Rules) credentialsFor(target policy.Target, request policy.Request) (matching []*vaultinject.Credential) {
	for _, credential := range r.credentials {
		if credential.Matches(target, request) && !r.policy.Decide(target).Exempt {
			matching = append(matching, credential)
		}
	}
	return matching
}

// refusesAddress is the check on every dial. An invalid address stands for one
// that only the operator's proxy knows.
func (r *Rules) refusesAddress(network *upstream.Network, target policy.Target, address netip.Addr) *refusal {
	verdict := r.policy.Decide(target)
	if verdict.Action == policy.Deny {
		return denied(verdict.Rule)
	}
	if rule := r.policy.RefusesResolution(target, address); rule != "" {
		return denied(rule)
	}
	if !address.IsValid() {
		return nil
	}
	to := netip.AddrPortFrom(address, target.Port)
	if rule := r.policy.RefusesAddress(to); rule != "" {
		return denied(rule)
	}
	if err := network.Check(upstream.Caller{Project: r.project, Named: verdict.Named}, to); err != nil {
		return denied(err.Error())
	}
	return nil
}
