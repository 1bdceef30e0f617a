package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Network is what a sandbox may reach. The zero value allows nothing.
type Network struct {
	Allow       []Rule   `json:"allow,omitempty"`
	Deny        []Rule   `json:"deny,omitempty" doc:"A deny beats any allow."`
	Credentials []string `json:"credentials,omitempty" doc:"Names of credentials to inject. NAME@user, or another scope, refuses one of any wider scope."`

	Headers *HeaderRules `json:"headers,omitempty" readOnly:"true" doc:"The header rules that were set through E2B's API. Send them back unchanged to keep them."`
	E2B     *E2BLists    `json:"e2b,omitempty" readOnly:"true" doc:"What allow and deny were translated from, until they are next set."`
}

// ExtendNetwork holds entries to add to a Network's lists.
type ExtendNetwork struct {
	Allow []Rule `json:"allow,omitempty"`
	Deny  []Rule `json:"deny,omitempty"`
}

// HeaderRules is all that is not secret of the headers that a sandbox's requests get.
type HeaderRules struct {
	// ID names their values in Vault, which never change.
	ID    string        `json:"id"`
	Hosts []HostHeaders `json:"hosts" nullable:"false"`
}

// HostHeaders names the headers that a host gets, and the secrets in their values.
type HostHeaders struct {
	Host    string   `json:"host"`
	Names   []string `json:"names,omitempty"`
	Secrets []string `json:"secrets,omitempty"`
}

// E2BLists is a policy in E2B's terms, where an allow beats a deny.
type E2BLists struct {
	AllowOut   []string `json:"allow_out,omitempty"`
	DenyOut    []string `json:"deny_out,omitempty"`
	NoInternet bool     `json:"no_internet,omitempty"`
}

// Ceiling bounds the Network of every sandbox in an organisation or a project.
type Ceiling struct {
	// Allow is nil for a ceiling that only denies, and empty to allow nothing.
	Allow []Rule `json:"allow,omitzero" required:"false" doc:"The most that a sandbox may reach. Leave it out for a ceiling that only denies."`
	Deny  []Rule `json:"deny,omitempty"`
}

// TLSMode says whether the gateway reads a host's TLS traffic.
type TLSMode string

// The modes of a Rule. Unset, names are inspected and "*" is passed through.
const (
	TLSInspect     TLSMode = "inspect"
	TLSPassthrough TLSMode = "passthrough"
)

// Rule is an entry of an allow or deny list. In JSON, one with only a Host is a string.
type Rule struct {
	// Host is a name, "*.name", an address, a range or "*", with an optional port.
	Host    string   `json:"host"`
	Methods []string `json:"methods,omitzero"`
	// Paths are patterns in which * stands for any text.
	Paths []string `json:"paths,omitzero"`
	TLS   TLSMode  `json:"tls,omitempty"`
	// ByName makes an allow of addresses also admit any name that resolves to one.
	ByName bool `json:"by_name,omitempty"`
}

// Hosts makes a Rule of each host.
func Hosts(hosts ...string) []Rule {
	var rules []Rule
	for _, host := range hosts {
		rules = append(rules, Rule{Host: host})
	}
	return rules
}

type ruleObject Rule

// MarshalJSON implements json.Marshaler.
func (r Rule) MarshalJSON() ([]byte, error) {
	if r.Methods == nil && r.Paths == nil && r.TLS == "" && !r.ByName {
		return json.Marshal(r.Host)
	}
	return json.Marshal(ruleObject(r))
}

// UnmarshalJSON refuses unknown fields, since a misspelt limit would widen the rule.
func (r *Rule) UnmarshalJSON(data []byte) error {
	*r = Rule{}
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, &r.Host)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode((*ruleObject)(r))
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		return errors.New(`a rule is a string such as "example.com", or an object with a string host, lists of methods and paths, tls and by_name`)
	} else if err != nil {
		return fmt.Errorf("a rule has only host, methods, paths, tls and by_name: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	// An empty list would read as "none" and act as "any".
	if r.Methods != nil && len(r.Methods) == 0 || r.Paths != nil && len(r.Paths) == 0 {
		return errors.New("a rule's methods or paths are an empty list; leave the field out to mean any")
	}
	return nil
}

func (r Rule) String() string {
	parts := []string{strings.Join(r.Methods, ","), r.Host, strings.Join(r.Paths, ",")}
	return strings.TrimSpace(strings.Join(parts, " "))
}
