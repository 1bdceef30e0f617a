package policy

import (
	"fmt"
	"slices"

	"github.com/yurt-sandbox/yurt/api"
)

// WebPort reports whether port is one that a name without a port means.
func WebPort(port uint16) bool { return port == 80 || port == 443 }

func (l layer) cite(verb string, rule Rule) string {
	return fmt.Sprintf("%s %s %.300q", l.owner, verb, rule.entry)
}

// denying lists the denies for a target. One with no port covers every port.
func (l layer) denying(t Target) (rules []Rule) {
	return slices.DeleteFunc(l.denyingHost(t.Host), func(r Rule) bool { return r.port != 0 && r.port != t.Port })
}

// denyingHost ignores ports. A deny of an IPv4 address covers the IPv6 addresses that lead to it.
func (l layer) denyingHost(host Host) (rules []Rule) {
	translated := host
	if inner, ok := Embedded(host.address); ok {
		translated = HostAt(inner)
	}
	for _, rule := range l.deny {
		if rule.CoversHost(host) || rule.CoversHost(translated) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// governing lists the allows that name a target most closely. Wider ones do not
// count, or "*" would undo the limits on a host listed beside it.
func (l layer) governing(t Target) (rules []Rule) {
	for i, rule := range l.allow {
		if !rule.CoversHost(t.Host) || rule.port != t.Port && (rule.port != 0 || rule.name != "" && !WebPort(t.Port)) {
			continue
		}
		switch {
		case len(rules) == 0 || rule.specificity() > rules[0].specificity():
			// Most targets have one rule, which then needs no copy. An append makes one.
			rules = l.allow[i : i+1 : i+1]
		case rule.specificity() == rules[0].specificity():
			rules = append(rules, rule)
		}
	}
	return rules
}

// byResolution lists the ranges that a name must resolve into, if only they allow it.
func (l layer) byResolution(t Target) (rules []Rule) {
	for _, rule := range l.allow {
		if rule.entry.ByName && t.Host.name != "" && (rule.port == 0 || rule.port == t.Port) {
			rules = append(rules, rule)
		}
	}
	if len(rules) > 0 && len(l.governing(t)) > 0 {
		return nil
	}
	return rules
}

// restricts reports whether the layer denies a target, or names it to have its
// requests read. A rule for an address must not be a way around either.
func (l layer) restricts(t Target) bool {
	rules := l.governing(t)
	return len(l.denying(t)) > 0 ||
		len(rules) > 0 && !slices.ContainsFunc(rules, func(r Rule) bool { return r.everything || !r.onlyHTTP() })
}

func (l layer) decide(t Target) Verdict {
	denies := l.denying(t)
	if i := slices.IndexFunc(denies, func(r Rule) bool { return !r.limited() }); i >= 0 {
		return Verdict{Rule: l.cite("denies", denies[i])}
	}
	v := Verdict{Action: Pass, Named: true, Raw: true, Blind: true}
	if rules := l.governing(t); len(rules) > 0 {
		rule := rules[0]
		v.Rule, v.Basis, v.Named = rule.allowance, rule.basis(), rule.names()
		readable := !slices.ContainsFunc(rules, func(r Rule) bool { return !r.onlyHTTP() })
		byName := rule.name != ""
		v.Exempt = byName && slices.ContainsFunc(rules, func(r Rule) bool { return r.entry.TLS == api.TLSPassthrough })
		v.Raw, v.Blind = !readable && (!byName || !WebPort(t.Port)), !readable && !byName
		if readable || byName && !v.Exempt {
			v.Action = Inspect
		}
	} else if len(l.byResolution(t)) > 0 {
		v.Rule, v.Named = l.owner+" allows the names that resolve to its addresses", false
	} else if !l.open {
		return Verdict{Rule: fmt.Sprintf("%s does not allow %s", l.owner, t)}
	}
	if len(denies) > 0 {
		// A deny of some requests holds only where every request is read.
		v.Action, v.Raw, v.Blind = Inspect, false, false
	}
	return v
}

func (r Rule) specificity() int {
	switch r.basis() {
	case ByName:
		return maxNameBytes + 1
	case ByWildcard:
		return len(r.name)
	case ByAddress:
		return r.addresses.Bits() + 1
	default:
		return 0
	}
}

func (r Rule) basis() Basis {
	switch {
	case r.everything:
		return ByStar
	case r.wildcard:
		return ByWildcard
	case r.name != "":
		return ByName
	default:
		return ByAddress
	}
}

// names is false for "*", and for 0.0.0.0/0, which says the same.
func (r Rule) names() bool { return r.name != "" || r.addresses.Bits() > 0 }
