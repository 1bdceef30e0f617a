package policy

import (
	"net/netip"
	"slices"
)

// Class is how far an address may be reached.
type Class int

// The classes.
const (
	// Forbidden addresses stay shut whatever an operator opens.
	Forbidden Class = iota
	// Private addresses need an operator's opening, and a rule that names the host.
	Private
	Public
)

var (
	forbidden = prefixes(
		"0.0.0.0/8", "169.254.0.0/16", "192.0.0.0/24", "192.88.99.0/24", "224.0.0.0/4", "240.0.0.0/4",
		// Teredo.
		"2001::/32",
		// The clouds' metadata services that are not link-local: Alibaba, Azure, AWS and Google.
		"100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::/32", "fd20:ce::254/128",
	)
	private = prefixes("10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15", "::1/128", "fc00::/7")

	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour  = netip.MustParsePrefix("2002::/16")
)

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

// Classify looks through the IPv6 forms that carry an IPv4 address.
func Classify(address netip.Addr) Class {
	address = address.Unmap()
	within := func(ranges []netip.Prefix) bool {
		return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(address) })
	}
	switch inner, translated := Embedded(address); {
	case translated && Classify(inner) == Public:
		return Public
	case translated || within(forbidden):
		return Forbidden
	case within(private):
		return Private
	case address.Is4() || globalIPv6.Contains(address):
		return Public
	default:
		return Forbidden
	}
}

// Embedded returns the IPv4 address behind a NAT64 or 6to4 address.
func Embedded(address netip.Addr) (netip.Addr, bool) {
	switch bytes := address.As16(); {
	case nat64.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[12:])), true
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[2:6])), true
	default:
		return netip.Addr{}, false
	}
}
