package policy

import (
	"fmt"
	"maps"
	"slices"
)

// DecideLookup judges a DNS query: a name is looked up if some one port of it is
// allowed by every layer. A query carries data, so it must not outreach connections.
func (p *Policy) DecideLookup(host Host) (verdict Verdict) {
	offers := make([]map[uint16]Basis, len(p.layers))
	// Port 0 stands for those that no rule mentions.
	candidates, shut := map[uint16]Basis{}, map[uint16]bool{}
	for i, l := range p.layers {
		for _, rule := range l.denyingHost(host) {
			shut[rule.port] = shut[rule.port] || !rule.limited()
		}
		if shut[0] {
			return l.decide(Target{Host: host})
		}
		if offers[i] = l.offers(host); len(offers[i]) == 0 {
			return Verdict{Rule: fmt.Sprintf("%s does not allow %s", l.owner, host)}
		}
		maps.Copy(candidates, offers[i])
	}
	var highest uint16
	for port := range candidates {
		highest = max(highest, port)
		if shut[port] || slices.ContainsFunc(offers, func(offer map[uint16]Basis) bool {
			_, listed := offer[port]
			_, all := offer[0]
			return !listed && !all
		}) {
			continue
		}
		verdict.Action = Pass
		for _, offer := range offers {
			verdict.Basis = max(verdict.Basis, offer[port], offer[0])
		}
	}
	if verdict.Action == Deny {
		// Every port is refused, so any one of them gives a reason.
		return p.Decide(Target{host, highest})
	}
	return verdict
}

// offers gives the closest kind of allow for each of a host's ports. 0 is any port.
func (l layer) offers(host Host) map[uint16]Basis {
	offer := map[uint16]Basis{}
	if l.open {
		offer[0] = ByStar
	}
	for _, rule := range l.allow {
		switch basis := rule.basis(); {
		case rule.entry.ByName && host.name != "":
			offer[rule.port] = max(offer[rule.port], ByStar)
		case !rule.CoversHost(host):
		case rule.port == 0 && rule.name != "":
			offer[80], offer[443] = max(offer[80], basis), max(offer[443], basis)
		default:
			offer[rule.port] = max(offer[rule.port], basis)
		}
	}
	return offer
}
