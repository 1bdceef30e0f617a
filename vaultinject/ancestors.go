package vaultinject

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

// MaxAncestors bounds Tenant.Ancestors. A policy's template cannot loop, so each
// ancestor takes a claim of its own.
const MaxAncestors = 4

func ancestorClaim(slot int) string { return fmt.Sprint("ancestor", slot) }

// scopeClaims names each claim of a grant that can hold a scope.
func scopeClaims() (claims []string) {
	for _, kind := range kindsNarrowestFirst {
		claims = append(claims, string(kind))
	}
	for slot := range MaxAncestors {
		claims = append(claims, ancestorClaim(slot))
	}
	return claims
}

// ancestorScopes is sorted, so that the same ancestors always fill the same claims.
func (t Tenant) ancestorScopes() ([]Scope, error) {
	if len(t.Ancestors) > MaxAncestors {
		return nil, invalid("a sandbox can share the credentials of at most %d ancestors, not %d", MaxAncestors, len(t.Ancestors))
	}
	var scopes []Scope
	for _, id := range t.Ancestors {
		scope := Tenant{Sandbox: id}.Scope(api.ScopeSandbox)
		if scope == "" {
			return nil, invalid("the ancestor %.80q is not a sandbox's id", id)
		}
		if id != t.Sandbox {
			scopes = append(scopes, scope)
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes), nil
}

// lineage is the sandbox scopes that a grant names. Unused slots are "".
type lineage struct {
	own       Scope
	ancestors [MaxAncestors]Scope
}

// lineageOf does not check the signature. It only tells a Session when to log in,
// and Vault decides what the token can read.
func lineageOf(grant Secret) (l lineage, ok bool) {
	_, rest, _ := strings.Cut(grant.Reveal(), ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	var claims object
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return l, false
	}
	scope := func(claim string) Scope {
		text, _ := claims[claim].(string)
		return Scope(text)
	}
	l.own = scope(string(api.ScopeSandbox))
	for slot := range l.ancestors {
		l.ancestors[slot] = scope(ancestorClaim(slot))
	}
	return l, true
}

// lacks reports whether scope is a sandbox's that only another grant could reach.
func (l lineage) lacks(scope Scope) bool {
	return strings.HasPrefix(string(scope), "sandbox-") && scope != l.own && !slices.Contains(l.ancestors[:], scope)
}

// outgrown reports whether a change of credentials suggests other ancestors: a
// scope has come that the grant lacked, or an ancestor's has gone.
func (l lineage) outgrown(before, after map[address]*entry) bool {
	had, has := scopesIn(before), scopesIn(after)
	for scope := range has {
		if !had[scope] && l.lacks(scope) {
			return true
		}
	}
	return slices.ContainsFunc(l.ancestors[:], func(scope Scope) bool { return had[scope] && !has[scope] })
}

func scopesIn(entries map[address]*entry) map[Scope]bool {
	scopes := map[Scope]bool{}
	for a := range entries {
		scopes[a.scope] = true
	}
	return scopes
}

// hasOtherAncestors reports whether the Session has a token from a grant unlike l.
func (s *Session) hasOtherAncestors(l lineage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.token != nil && s.token.lineage.ancestors != l.ancestors
}
