package vaultinject

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

// CompileHeaders gives a Credential for the rules and one for each of their secrets, so
// that each is cached, audited and revoked as a credential is. h may be nil.
func CompileHeaders(h *hostapi.Headers) (compiled []*Credential, err error) {
	if h == nil {
		return nil, nil
	}
	add := func(folder, leaf string, version int64, isFor func(api.HostHeaders) bool) {
		a, addressErr := unboundAddress(Scope(h.Scope), folder, leaf)
		c := &Credential{Credential: hostapi.Credential{Name: a.name, Scope: h.Scope, Version: version}}
		for _, host := range h.Hosts {
			b, hostErr := bindHost(host.Host)
			if err = cmp.Or(err, hostErr); isFor(host) {
				c.bindings = append(c.bindings, b)
			} else {
				c.shadows = append(c.shadows, b)
			}
		}
		compiled, err = append(compiled, c), cmp.Or(err, addressErr)
	}
	add(headersFolder, h.ID, 0, func(host api.HostHeaders) bool { return len(host.Names) > 0 })
	for _, name := range slices.Sorted(maps.Keys(h.Secrets)) {
		add(secretsFolder, name, h.Secrets[name], func(host api.HostHeaders) bool { return slices.Contains(host.Secrets, name) })
	}
	if err != nil {
		return nil, fmt.Errorf("the header rules: %w", err)
	}
	return compiled, nil
}

// prepareHeaders gives the headers of the one rule that names the target most closely, and their secrets.
func (s *Session) prepareHeaders(ctx context.Context, t policy.Target, rules injection) (injections []injection, _ error) {
	var closest *hostRule
	for i, rule := range rules.hosts {
		if rule.binds(t) && (closest == nil || rule.closerThan(closest.binding)) {
			closest = &rules.hosts[i]
		}
	}
	if closest == nil {
		return nil, notBound(rules.name)
	}
	for _, header := range closest.headers {
		var values []Secret
		for _, name := range header.value.secrets {
			secret, err := s.obtain(ctx, address{rules.scope, secretsFolder + name})
			if err != nil {
				return nil, err
			}
			secret.binding = closest.binding
			values, injections = append(values, secret.value), append(injections, secret)
		}
		rules.binding = binding{api.Binding{Header: http.CanonicalHeaderKey(header.name), Format: secretMark}, closest.rule}
		rules.text = header.value.expand(values)
		injections = append(injections, rules)
	}
	return injections, nil
}
