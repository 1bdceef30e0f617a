package vaultinject

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

// Credential tells the gateway which requests need a secret. It holds none.
type Credential struct {
	hostapi.Credential
	bindings []binding
	// shadows are the hosts that header rules name and that this part of them is not for.
	shadows []binding
}

// Compile parses a credential's bindings. An expired credential compiles, so that
// its requests are refused with that reason.
func Compile(c hostapi.Credential) (*Credential, error) {
	bindings, err := parseBindings(c.Terms.Bindings, "")
	if err := cmp.Or(CheckName(c.Name), Scope(c.Scope).check(), err); err != nil {
		return nil, fmt.Errorf("credential %.80q: %w", c.Name, err)
	}
	return &Credential{Credential: c, bindings: bindings}, nil
}

// Binds reports whether some request to the host and port needs the secret.
func (c *Credential) Binds(t policy.Target) bool {
	for _, b := range c.bindings {
		if b.binds(t) && !slices.ContainsFunc(c.shadows, func(other binding) bool { return other.binds(t) && other.closerThan(b) }) {
			return true
		}
	}
	return false
}

// Matches reports whether this request needs the secret.
func (c *Credential) Matches(t policy.Target, r policy.Request) bool {
	_, ok := match(c.bindings, t, r)
	return ok && (len(c.shadows) == 0 || c.Binds(t))
}

func (c *Credential) address() address { return address{Scope(c.Scope), c.Name} }
