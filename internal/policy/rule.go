package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	maxMethods      = 16
	maxPatterns     = 64
	maxPatternBytes = 1024
)

// Rule is a parsed api.Rule. One of everything, name and addresses is set.
type Rule struct {
	everything bool
	name       string
	// wildcard makes the rule cover the names beneath name, and not name itself.
	wildcard  bool
	addresses netip.Prefix
	// port is 0 where the entry gave none.
	port uint16
	// portImplied is set where the port is only that of a URL's scheme.
	portImplied bool
	paths       []pattern
	entry       api.Rule
	// allowance is the words for an allow in a Policy, which every request it admits needs.
	allowance string
}

// ParseRule understands an entry as people type it, or says how to spell it.
func ParseRule(entry api.Rule) (Rule, error) {
	r := Rule{entry: api.Rule{TLS: api.TLSMode(strings.ToLower(strings.TrimSpace(string(entry.TLS)))), ByName: entry.ByName}}
	err := r.parseDestination(entry.Host)
	if err == nil {
		err = r.parseLimits(entry)
	}
	if err != nil {
		return Rule{}, fmt.Errorf("%.300q: %w", withoutSecrets(entry.Host), err)
	}
	return r, nil
}

func (r *Rule) parseLimits(entry api.Rule) error {
	if len(entry.Methods) > maxMethods || len(entry.Paths) > maxPatterns {
		return fmt.Errorf("a rule has at most %d methods and %d paths", maxMethods, maxPatterns)
	}
	for _, method := range entry.Methods {
		method = strings.ToUpper(strings.TrimSpace(method))
		if method == "" || method == "ANY" || method == "ALL" || len(method) > 32 || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
			return fmt.Errorf(`%.40q is not a method; list each, as in ["GET", "HEAD"], or leave methods out to mean any`, method)
		}
		r.entry.Methods = append(r.entry.Methods, method)
	}
	for _, path := range entry.Paths {
		path = strings.TrimSpace(path)
		parsed, err := parsePattern(path)
		if err != nil {
			return err
		}
		r.paths, r.entry.Paths = append(r.paths, parsed), append(r.entry.Paths, path)
	}
	switch mode := r.entry.TLS; {
	case mode != "" && mode != api.TLSInspect && mode != api.TLSPassthrough:
		return fmt.Errorf("tls is %.40q, and must be inspect or passthrough", mode)
	case mode == api.TLSPassthrough && r.limited():
		return errors.New("methods and paths cannot be checked on a connection that is passed through")
	case r.addresses.IsValid() && r.onlyHTTP():
		return errors.New("only a named host can be inspected; use its name, or leave out methods, paths and tls")
	case r.entry.ByName && !r.addresses.IsValid():
		return errors.New("by_name goes with an address or a range")
	}
	return nil
}

// Entry is the rule in its standard spelling, which parses to the same rule.
func (r Rule) Entry() api.Rule { return r.entry }

// Name is the name that the rule covers, or whose subdomains it does. It is "" for
// "*" and for addresses.
func (r Rule) Name() (name string, wildcard bool) { return r.name, r.wildcard }

// Port is 0 if the entry gave none.
func (r Rule) Port() uint16 { return r.port }

// Addresses is invalid unless the rule is for an address or a range.
func (r Rule) Addresses() netip.Prefix { return r.addresses }

// CoversHost ignores the port.
func (r Rule) CoversHost(host Host) bool {
	switch {
	case host == Host{}:
		return false
	case r.everything:
		return true
	case r.wildcard:
		return strings.HasSuffix(host.name, "."+r.name)
	case r.name != "":
		return host.name == r.name
	default:
		return r.addresses.Contains(host.address)
	}
}

// Admits reports whether the request is within the rule's methods and paths,
// however the origin reads it.
func (r Rule) Admits(request Request) bool {
	return (len(r.entry.Methods) == 0 || slices.Contains(r.entry.Methods, request.method)) &&
		(len(r.paths) == 0 || slices.ContainsFunc(r.paths, func(p pattern) bool { return p.surelyMatches(request) }))
}

// catches is the counterpart of Admits for a deny.
func (r Rule) catches(request Request) bool {
	return (len(r.entry.Methods) == 0 || slices.Contains(r.entry.Methods, strings.ToUpper(request.method))) &&
		(len(r.paths) == 0 || slices.ContainsFunc(r.paths, func(p pattern) bool { return p.mayMatch(request) }))
}

func (r Rule) limited() bool { return len(r.entry.Methods)+len(r.paths) > 0 }

func (r Rule) onlyHTTP() bool { return r.limited() || r.entry.TLS == api.TLSInspect }
