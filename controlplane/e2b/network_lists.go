package e2b

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

var (
	allIPv4 = netip.MustParsePrefix("0.0.0.0/0")
	allIPv6 = netip.MustParsePrefix("::/0")
	// e2bResolver is what E2B's guests ask. It is only compared with, and never asked here.
	e2bResolver = netip.MustParseAddr("8.8.8.8")
)

// translateLists turns E2B's rule, where an allow beats a deny and the rest is allowed,
// into Yurt's, where a deny beats an allow and the rest is denied.
func translateLists(lists api.E2BLists) (allow, deny []api.Rule, err error) {
	allowed, names, err := parseOutList("allowOut", lists.AllowOut)
	if err != nil {
		return nil, nil, err
	}
	denied, deniedNames, err := parseOutList("denyOut", lists.DenyOut)
	if err != nil {
		return nil, nil, err
	} else if len(deniedNames) > 0 {
		return nil, nil, invalid("denyOut takes addresses and ranges, and not names such as %q", deniedNames[0].Host)
	}

	if lists.NoInternet || len(subtractRanges(nil, allIPv4, denied)) == 0 {
		// In E2B, a guest that can look names up reaches an allowed address by any of them.
		byName := len(names) > 0 || slices.ContainsFunc(allowed, func(r netip.Prefix) bool { return r.Contains(e2bResolver) })
		return append(names, rangeRules(allowed, byName)...), nil, nil
	}
	if len(names) > 0 {
		return nil, nil, invalid("allowOut has names, so denyOut must have %s (ALL_TRAFFIC); without that, everything else is allowed too", allIPv4)
	}
	var remaining []netip.Prefix
	for _, r := range outermostRanges(denied) {
		remaining = subtractRanges(remaining, r, allowed)
	}
	if slices.ContainsFunc(remaining, func(r netip.Prefix) bool { return r.Addr().Is4() }) {
		// Or a name whose IPv4 address is denied would be reached by its IPv6 one.
		remaining = subtractRanges(slices.DeleteFunc(remaining, func(r netip.Prefix) bool { return r.Addr().Is6() }), allIPv6, allowed)
	}
	if len(remaining) > policy.MaxRules {
		return nil, nil, api.Problemf(api.CodeTooLarge, "what denyOut still denies beside allowOut takes over %d ranges; deny %s, or allow fewer", policy.MaxRules, allIPv4)
	}
	// "*" has no UDP, and neither entry a private range that the operator has opened.
	return append(api.Hosts("*", allIPv4.String()), rangeRules(allowed, false)...), rangeRules(remaining, false), nil
}

// maxOutEntries leaves room for those that the translation adds.
const maxOutEntries = 1000

func parseOutList(list string, entries []string) (ranges []netip.Prefix, names []api.Rule, _ error) {
	if len(entries) > maxOutEntries {
		return nil, nil, api.Problemf(api.CodeTooLarge, "%s has %d entries, over the limit of %d", list, len(entries), maxOutEntries)
	}
	for i, entry := range entries {
		entry = strings.TrimSpace(entry)
		if r, err := netip.ParsePrefix(entry); err == nil {
			if r.Addr().Is4In6() && r.Bits() >= 96 {
				r = netip.PrefixFrom(r.Addr().Unmap(), r.Bits()-96)
			}
			ranges = append(ranges, r.Masked())
			continue
		}
		parent, wildcard := strings.CutPrefix(entry, "*.")
		host, err := policy.ParseHost(parent)
		switch address := host.Address(); {
		case entry == "*":
			// It stands for every name, so only for traffic that shows one.
			names = append(names, api.Rule{Host: "*:80", TLS: api.TLSInspect}, api.Rule{Host: "*:443", TLS: api.TLSInspect})
		case err != nil || wildcard && address.IsValid():
			// It is not quoted, since a pasted URL may hold a token.
			return nil, nil, invalid("%s[%d] must be an address, a range such as 203.0.113.0/24, a name or *.name, with no scheme, port or path", list, i)
		case address.IsValid():
			ranges = append(ranges, netip.PrefixFrom(address, address.BitLen()))
		default:
			names = append(names, api.Rule{Host: entry})
		}
	}
	return ranges, names, nil
}

func rangeRules(ranges []netip.Prefix, byName bool) (rules []api.Rule) {
	for _, r := range ranges {
		rules = append(rules, api.Rule{Host: r.String(), ByName: byName})
	}
	return rules
}

// outermostRanges leaves out those that lie within another.
func outermostRanges(ranges []netip.Prefix) (outer []netip.Prefix) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b netip.Prefix) int { return a.Bits() - b.Bits() }) {
		if !slices.ContainsFunc(outer, r.Overlaps) {
			outer = append(outer, r)
		}
	}
	return outer
}

// subtractRanges appends to left the fewest ranges that cover all of whole but the holes.
func subtractRanges(left []netip.Prefix, whole netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	var inside []netip.Prefix
	for _, hole := range holes {
		if hole.Overlaps(whole) && hole.Bits() <= whole.Bits() {
			return left
		} else if hole.Overlaps(whole) {
			inside = append(inside, hole)
		}
	}
	if len(inside) == 0 {
		return append(left, whole)
	}
	bit, upper := whole.Bits(), whole.Addr().AsSlice()
	upper[bit/8] |= 0x80 >> (bit % 8)
	middle, _ := netip.AddrFromSlice(upper)
	left = subtractRanges(left, netip.PrefixFrom(whole.Addr(), bit+1), inside)
	return subtractRanges(left, netip.PrefixFrom(middle, bit+1), inside)
}

// listsOf describes a policy that was set through Yurt's own API. Its entries keep
// their ports and limits, which E2B has no words for.
func listsOf(network api.Network) *api.E2BLists {
	lists := &api.E2BLists{NoInternet: len(network.Allow) == 0}
	if !slices.ContainsFunc(network.Allow, func(r api.Rule) bool { return r.String() == "*" }) {
		lists.DenyOut = []string{allIPv4.String()}
		for _, rule := range network.Allow {
			lists.AllowOut = append(lists.AllowOut, rule.String())
		}
	}
	for _, rule := range network.Deny {
		lists.DenyOut = append(lists.DenyOut, rule.String())
	}
	lists.AllowOut = slices.DeleteFunc(lists.AllowOut, func(entry string) bool {
		return slices.ContainsFunc(network.Deny, func(r api.Rule) bool { return r.String() == entry })
	})
	return lists
}
