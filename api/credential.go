package api

import "time"

// Scope is whose a credential is. Of those with one name, the narrowest wins.
type Scope string

// The scopes, widest first.
const (
	ScopeOrg     Scope = "org"
	ScopeProject Scope = "project"
	ScopeUser    Scope = "user"
	ScopeSandbox Scope = "sandbox"
)

// Owner picks a scope. The zero value is the key's project.
type Owner struct {
	// Scope may be left out when UserID or Sandbox is set.
	Scope   Scope
	UserID  string
	Sandbox string
}

// SetCredential stores a credential whole: no part of one changes alone.
type SetCredential struct {
	Value string `json:"value,omitempty" doc:"The secret. Space and line ends around it are dropped. Give this or vault."`
	Terms
}

// Terms is all of a credential that is not secret.
type Terms struct {
	Vault       *VaultReference `json:"vault,omitempty" doc:"Read the secret from a Vault path that an operator has granted to this scope."`
	Bindings    []Binding       `json:"bindings" nullable:"false" doc:"Where the secret is sent. The first that matches a request is used."`
	Placeholder string          `json:"placeholder,omitempty" doc:"NAME or NAME=text: a variable to set to harmless text, for SDKs that insist on a key."`
	ExpiresAt   *time.Time      `json:"expires_at,omitempty"`
	RateLimit   *RateLimit      `json:"rate_limit,omitempty"`
}

// VaultReference is one field of a KV or dynamic secret.
type VaultReference struct {
	Path  string `json:"path" doc:"The API path, such as secret/data/github or consul/creds/reader."`
	Field string `json:"field"`
}

// Binding is a destination and one form: Header, BasicUser or Query. With none,
// the form is "Authorization: Bearer {secret}".
type Binding struct {
	Host      string   `json:"host" doc:"A name or *.name, with a port unless that is 443."`
	Methods   []string `json:"methods,omitzero" required:"false"`
	Paths     []string `json:"paths,omitzero" required:"false"`
	Header    string   `json:"header,omitempty" doc:"Send the secret in this header."`
	Format    string   `json:"format,omitempty" doc:"The header's or parameter's text, with {secret} where the secret goes."`
	BasicUser string   `json:"basic_user,omitempty" doc:"Send Basic authentication with this user name, and the secret as its password. {secret} sends it as the name, with no password."`
	Query     string   `json:"query,omitempty" doc:"Send the secret in this query parameter."`
}

// RateLimit bounds the requests that get a credential in each window.
type RateLimit struct {
	Requests      int `json:"requests,omitempty" minimum:"1" maximum:"1000000000" doc:"For all sandboxes on all hosts together."`
	PerSandbox    int `json:"per_sandbox,omitempty" minimum:"1" maximum:"1000000000"`
	WindowSeconds int `json:"window_seconds,omitempty" minimum:"1" maximum:"86400" doc:"Defaults to 60."`
}

// Credential describes a stored credential. No route returns its value.
type Credential struct {
	Name    string `json:"name"`
	Scope   Scope  `json:"scope" enum:"org,project,user,sandbox"`
	UserID  string `json:"user_id,omitempty"`
	Sandbox string `json:"sandbox,omitempty"`
	Terms
	UpdatedAt time.Time `json:"updated_at"`
}
