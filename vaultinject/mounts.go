package vaultinject

import (
	"fmt"
	"regexp"
	"strings"
)

// Mounts says where in Vault Yurt's engines are. The namespace is the client's.
type Mounts struct {
	// Credentials is a KV version 2 engine.
	Credentials string
	// Auth is the JWT auth method at which grants are exchanged for tokens.
	Auth string
	// Transit holds the keys that sign grants and wrap snapshot keys.
	Transit string
	// PKI holds the roots that guests trust.
	PKI string
}

// DefaultMounts are those of an installation that sets none.
var DefaultMounts = Mounts{Credentials: "yurt-credentials", Auth: "yurt-sandboxes", Transit: "yurt-grants", PKI: "yurt-egress"}

var mountPattern = regexp.MustCompile(`^[A-Za-z0-9_-]+(/[A-Za-z0-9_-]+)*$`)

// Check refuses names that could not be written into a policy as they are.
func (m Mounts) Check() error {
	for _, mount := range []string{m.Credentials, m.Auth, m.Transit, m.PKI} {
		if !mountPattern.MatchString(mount) {
			return fmt.Errorf("the Vault mount %q must be letters, digits, - and _, with slashes only between parts", mount)
		}
	}
	return nil
}

// ControlPolicy names the policy for the control plane's token.
func (m Mounts) ControlPolicy() string { return policyName(m.Credentials, "control") }

// GatewayPolicy names the policy for a gateway's own token.
func (m Mounts) GatewayPolicy() string { return policyName(m.PKI, "gateway") }

func (m Mounts) rolePolicy(role string) string { return policyName(m.Auth, role) }

// scopePolicy also names the identity group that carries the policy.
func (m Mounts) scopePolicy(scope Scope) string { return policyName(m.Auth, string(scope)) }

// Names derive from the mounts so that two installations can share a Vault.
func policyName(mount, holder string) string {
	return strings.ToLower(strings.ReplaceAll(mount, "/", ".")) + "-" + holder
}

func (m Mounts) dataPath(key string) string { return m.Credentials + "/data/" + key }

func (m Mounts) metadataPath(key string) string { return m.Credentials + "/metadata/" + key }

func (m Mounts) loginPath() string { return "auth/" + m.Auth + "/login" }

// address says which credential is meant.
type address struct {
	scope Scope
	name  string
}

// The keys of the KV engine. No scope is called "limits" or "grants".
func (a address) secretKey() string  { return string(a.scope) + "/" + a.name }
func (a address) counterKey() string { return "limits/" + a.secretKey() }
func grantsKey(scope Scope) string   { return "grants/" + string(scope) }
