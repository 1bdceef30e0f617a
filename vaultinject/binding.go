package vaultinject

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/publicsuffix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

const (
	maxBindings      = 32
	httpsPort        = 443
	distinctiveBytes = 8
)

var errNotAName = errors.New(`host must be a name such as api.github.com or *.github.com, not "*" or an address`)

// binding is an api.Binding in its standard spelling, with its destination parsed.
type binding struct {
	api.Binding
	rule policy.Rule
}

func (b binding) binds(t policy.Target) bool {
	return b.rule.CoversHost(t.Host) && t.Port == cmp.Or(b.rule.Port(), httpsPort)
}

// closerThan compares two bindings that cover one host: a name beats a wildcard, and a longer wildcard a shorter.
func (b binding) closerThan(other binding) bool {
	name, wildcard := b.rule.Name()
	otherName, otherWildcard := other.rule.Name()
	return otherWildcard && (!wildcard || len(name) > len(otherName))
}

// match returns the first binding that covers the request.
func match(bindings []binding, t policy.Target, r policy.Request) (binding, bool) {
	for _, b := range bindings {
		if b.binds(t) && b.rule.Admits(r) {
			return b, true
		}
	}
	return binding{}, false
}

func checkBindings(given []api.Binding, value string) (checked []api.Binding, err error) {
	bindings, err := parseBindings(given, value)
	for _, b := range bindings {
		checked = append(checked, b.Binding)
	}
	return checked, err
}

// parseBindings keeps value, unless it is "", out of its error.
func parseBindings(given []api.Binding, value string) ([]binding, error) {
	if len(given) == 0 || len(given) > maxBindings {
		return nil, invalid(`bindings must list 1 to %d places where the secret may go, such as [{"host": "api.github.com"}]`, maxBindings)
	}
	bindings := make([]binding, len(given))
	for i, b := range given {
		var err error
		bindings[i], err = parseBinding(b)
		// Bindings are stored and shown in the clear. A short value can occur in one by chance.
		shown := value != "" && strings.Contains(strings.ToLower(fmt.Sprint(b)), strings.ToLower(value))
		switch {
		case shown && (err != nil || len(value) >= distinctiveBytes):
			return nil, invalid("bindings[%d] contains the value; give the secret only as value, and write {secret} in a format or as basic_user", i)
		case err != nil:
			return nil, invalid("bindings[%d]: %v", i, err)
		}
	}
	return bindings, nil
}

func parseBinding(given api.Binding) (binding, error) {
	rule, err := parseDestination(given)
	if err != nil {
		return binding{}, err
	}
	b, err := checkForm(given)
	entry := rule.Entry()
	b.Host, b.Methods, b.Paths = strings.TrimSuffix(entry.Host, ":443"), entry.Methods, entry.Paths
	return binding{b, rule}, err
}

func parseDestination(given api.Binding) (policy.Rule, error) {
	scheme, _, isURL := strings.Cut(strings.ToLower(strings.TrimSpace(given.Host)), "://")
	switch {
	case isURL && scheme != "https" && scheme != "wss":
		return policy.Rule{}, errors.New("secrets go only over TLS; write host as a name, or with https://")
	case given.Methods != nil && len(given.Methods) == 0 || given.Paths != nil && len(given.Paths) == 0:
		return policy.Rule{}, errors.New("methods or paths is an empty list; leave the field out to mean any")
	case strings.Contains(given.Host, "@"):
		return policy.Rule{}, errors.New("host cannot have a part before an @; use basic_user, and give the password as value")
	}
	rule, err := policy.ParseRule(api.Rule{Host: given.Host, Methods: given.Methods, Paths: given.Paths})
	if err != nil {
		return rule, fmt.Errorf("host %w", err)
	}
	switch name, wildcard := rule.Name(); {
	case name == "":
		err = errNotAName
	case wildcard && openToAll(name):
		err = fmt.Errorf("anyone can get a name under %s; write host as your own name there", name)
	case !utf8.ValidString(strings.Join(given.Paths, " ")):
		err = errors.New("paths must be UTF-8 text; escape other bytes, as in %FF")
	case slices.ContainsFunc(rule.Entry().Methods, echoes):
		err = errors.New("methods cannot have TRACE or TRACK, which send the secret back")
	}
	return rule, err
}

// openToAll asks about a name beneath, to catch suffixes that are listed as wildcards.
func openToAll(name string) bool {
	suffix, _ := publicsuffix.PublicSuffix("any-name." + name)
	return len(suffix) >= len(name)
}

func echoes(method string) bool {
	return strings.EqualFold(method, "TRACE") || strings.EqualFold(method, "TRACK")
}
