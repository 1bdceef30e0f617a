package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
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
	port  uint16
	paths []pattern
	entry api.Rule
}

// ParseRule understands an entry as people type it, or says how to spell it.
func ParseRule(entry api.Rule) (Rule, error) {
	r := Rule{entry: api.Rule{TLS: api.TLSMode(strings.ToLower(strings.TrimSpace(string(entry.TLS))))}}
	err := r.parseDestination(entry.Host)
	if err == nil {
		err = r.parseLimits(entry)
	}
	if err != nil {
		return Rule{}, fmt.Errorf("%.300q: %w", entry.Host, err)
	}
	return r, nil
}

func (r *Rule) parseDestination(raw string) (err error) {
	text, defaultPort, err := stripURL(strings.TrimSpace(raw))
	if err != nil {
		return err
	}
	if text, r.port, err = cutPort(text); err != nil {
		return err
	}
	if r.port == 0 {
		r.port = defaultPort
	}
	switch {
	case text == "*":
		r.everything, r.entry.Host = true, text
	case strings.Contains(text, "/"):
		err = r.parseRange(text)
	default:
		err = r.parseHost(text)
	}
	if r.port != 0 {
		if r.addresses.Addr().Is6() && r.addresses.IsSingleIP() {
			r.entry.Host = "[" + r.entry.Host + "]"
		}
		r.entry.Host += ":" + strconv.Itoa(int(r.port))
	}
	return err
}

// stripURL reduces "https://host/" to a host and the scheme's port.
func stripURL(text string) (rest string, port uint16, err error) {
	if strings.Contains(text, "@") {
		return "", 0, errors.New("leave out the part before the @; a password belongs in a credential")
	}
	if strings.ContainsAny(text, ", ") {
		return "", 0, errors.New("an entry names one host; give each its own entry")
	}
	if scheme, after, found := strings.Cut(text, "://"); found {
		text, port = after, map[string]uint16{"http": 80, "ws": 80, "https": 443, "wss": 443, "ssh": 22}[strings.ToLower(scheme)]
		if _, given, _ := cutPort(strings.TrimSuffix(text, "/")); port == 0 && given == 0 {
			return "", 0, errors.New("that scheme's port is not known; write HOST:PORT")
		}
	}
	host, path, _ := strings.Cut(text, "/")
	if _, err := netip.ParseAddr(strings.Trim(host, "[]")); path == "" {
		return host, port, nil
	} else if err != nil {
		return "", 0, fmt.Errorf(`a path goes in its own field: write {"host": %q, "paths": [%q]}, or just %[1]q`, host, "/"+path)
	}
	return text, port, nil
}

func (r *Rule) parseRange(text string) error {
	prefix, err := netip.ParsePrefix(strings.NewReplacer("[", "", "]", "").Replace(text))
	switch {
	case err != nil || prefix.Addr().Is4In6():
		return errors.New("write a range as 203.0.113.0/24, or with a port as 203.0.113.0/24:5432")
	case prefix != prefix.Masked():
		return fmt.Errorf("write %s for the range, or %s for the one address", prefix.Masked(), prefix.Addr())
	}
	if r.addresses, r.entry.Host = prefix, prefix.String(); prefix.IsSingleIP() {
		r.entry.Host = prefix.Addr().String()
	}
	return nil
}

func (r *Rule) parseHost(text string) error {
	text, r.wildcard = strings.CutPrefix(text, "*.")
	if strings.Contains(text, "*") || strings.HasPrefix(text, ".") {
		return fmt.Errorf("a wildcard stands for whole leading labels: write %q", "*."+strings.TrimLeft(text[strings.LastIndex(text, "*")+1:], ".-"))
	}
	host, err := ParseHost(text)
	switch {
	case err != nil:
		return err
	case host.name == "" && r.wildcard:
		return errors.New("write a range of addresses as 203.0.113.0/24")
	case host.name == "":
		r.addresses = netip.PrefixFrom(host.address, host.address.BitLen())
	}
	if r.name, r.entry.Host = host.name, host.String(); r.wildcard {
		r.entry.Host = "*." + r.name
	}
	return nil
}

func (r *Rule) parseLimits(entry api.Rule) error {
	if len(entry.Methods) > maxMethods || len(entry.Paths) > maxPatterns {
		return fmt.Errorf("a rule has at most %d methods and %d paths", maxMethods, maxPatterns)
	}
	for _, method := range entry.Methods {
		method = strings.ToUpper(strings.TrimSpace(method))
		if method == "" || len(method) > 32 || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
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
