package policy

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/yurt-sandbox/yurt/api"
)

// Action is what happens to a connection.
type Action int

// The actions. Where layers allow differently, the later action wins.
const (
	Deny Action = iota
	Pass
	Inspect
)

// Basis is the kind of entry that allows a target.
type Basis int

// The bases.
const (
	ByStar Basis = iota
	ByAddress
	ByWildcard
	ByName
)

// Verdict is a decision on a connection. The zero Verdict denies.
type Verdict struct {
	Action Action
	// Rule says which rule decided, in words for the guest and the audit log.
	Rule  string
	Basis Basis
	// Named is set if every layer names the host, as a private address needs.
	Named bool
	// Exempt is set if the sandbox asks for passthrough, so that it gets no credential.
	Exempt bool
	// Raw admits protocols other than HTTP and TLS, and Blind admits TLS with no SNI.
	Raw, Blind bool
}

// Policy is a sandbox's rules under its ceilings. Traffic must satisfy each.
type Policy struct{ layers []layer }

type layer struct {
	owner       string
	allow, deny []Rule
	// open is a ceiling that only denies.
	open bool
}

// New parses a sandbox's lists. Either ceiling may be nil.
func New(allow, deny []api.Rule, project, org *api.Ceiling) (*Policy, error) {
	p := &Policy{}
	for i, lists := range []*api.Ceiling{{Allow: allow, Deny: deny}, project, org} {
		if lists == nil {
			continue
		}
		l := layer{owner: [...]string{"the sandbox's policy", "the project's ceiling", "the organisation's ceiling"}[i], open: i > 0 && lists.Allow == nil}
		var err error
		if l.allow, err = parseList("allow", lists.Allow); err != nil {
			return nil, err
		}
		for i, rule := range l.allow {
			l.allow[i].allowance = l.cite("allows", rule)
		}
		if l.deny, err = parseList("deny", lists.Deny); err != nil {
			return nil, err
		}
		p.layers = append(p.layers, l)
	}
	return p, nil
}

// Decide judges a TCP connection.
func (p *Policy) Decide(t Target) (verdict Verdict) {
	for i, l := range p.layers {
		v := l.decide(t)
		if i == 0 || v.Action == Deny {
			verdict = v
		}
		if v.Action == Deny {
			break
		}
		verdict.Action = max(verdict.Action, v.Action)
		verdict.Named, verdict.Raw, verdict.Blind = verdict.Named && v.Named, verdict.Raw && v.Raw, verdict.Blind && v.Blind
	}
	return verdict
}

// Route judges a connection to dialled that claims, by SNI or Host, to be for
// another host. It goes to the claimed host, so that the name which is judged is
// the name which is reached, unless only a rule for the dialled address allows it.
func (p *Policy) Route(dialled Target, claimed Host) (Target, Verdict) {
	named := Target{claimed, dialled.Port}
	verdict := p.Decide(named)
	spoken := slices.ContainsFunc(p.layers, func(l layer) bool { return l.restricts(named) }) ||
		slices.ContainsFunc(p.layers[0].governing(named), func(r Rule) bool { return !r.everything })
	if !spoken && dialled.Host.address.IsValid() {
		byAddress := p.Decide(dialled)
		// Under 0.0.0.0/0, an alias that the guest has kept from before a wake leads nowhere.
		if byAddress.Action != Deny && byAddress.Basis == ByAddress && (byAddress.Named || Classify(dialled.Host.address) == Public) {
			return dialled, byAddress
		}
	}
	return named, verdict
}

// RefusesRequest gives the rule against a request to a target that Decide allows, or "".
func (p *Policy) RefusesRequest(t Target, request Request) string {
	for _, l := range p.layers {
		for _, rule := range l.denying(t) {
			if rule.catches(request) {
				return l.cite("denies", rule) + request.excuse(rule)
			}
		}
		if rules := l.governing(t); len(rules) > 0 && !slices.ContainsFunc(rules, func(r Rule) bool { return r.Admits(request) }) {
			return l.cite("allows only", rules[0]) + andOthers(len(rules)-1) + request.excuse(rules[0])
		}
	}
	return ""
}

func (r Request) excuse(rule Rule) string {
	if r.evasive && len(rule.paths) > 0 {
		return ", and a path over 8 KiB, or with dot segments, control characters or many layers of escapes, cannot be judged"
	}
	return ""
}

func andOthers(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more for this host", n)
}

// RefusesAddress gives the rule against an address that a name resolved to, or "".
func (p *Policy) RefusesAddress(address netip.AddrPort) string {
	for _, l := range p.layers {
		for _, rule := range l.denying(Target{HostAt(address.Addr()), address.Port()}) {
			if !rule.everything {
				return l.cite("denies", rule)
			}
		}
	}
	return ""
}

// RefusesResolution gives the rule against a target that is allowed only if it resolves
// into certain ranges, or "". An invalid address is in none.
func (p *Policy) RefusesResolution(t Target, address netip.Addr) string {
	for _, l := range p.layers {
		if rules := l.byResolution(t); len(rules) > 0 && !slices.ContainsFunc(rules, func(r Rule) bool { return r.CoversHost(HostAt(address)) }) {
			return fmt.Sprintf("%s does not allow %s, nor its address", l.owner, t)
		}
	}
	return ""
}

// DecideUDP needs a rule for the address, since a datagram shows no name. dialled
// is the name or address that the guest used.
func (p *Policy) DecideUDP(dialled Host, address netip.AddrPort) Verdict {
	t, verdict := Target{HostAt(address.Addr()), address.Port()}, Verdict{Action: Pass, Basis: ByAddress, Named: true}
	for _, l := range p.layers {
		if rules := append(l.denying(t), l.denying(Target{dialled, t.Port})...); len(rules) > 0 {
			return Verdict{Rule: l.cite("denies", rules[0])}
		}
		if rules := l.governing(t); len(rules) > 0 && !rules[0].everything {
			verdict.Named = verdict.Named && rules[0].names()
		} else if !l.open {
			return Verdict{Rule: fmt.Sprintf("%s has no address rule for %s, which UDP needs", l.owner, t)}
		}
	}
	return verdict
}
