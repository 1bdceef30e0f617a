// Package policy decides what a sandbox may reach. It does no I/O, so the control
// plane checks a rule with the very code that the gateway enforces it with.
package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	maxNameBytes  = 253
	maxLabelBytes = 63
)

// Underscores are in real host names, so the strict rules are applied by hand.
var spelling = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.BidiRule())

// Host is a name or an address in its one spelling. The zero Host matches no rule.
type Host struct {
	name    string
	address netip.Addr
}

// HostAt is the Host of an address.
func HostAt(address netip.Addr) Host { return Host{address: address.Unmap().WithZone("")} }

// ParseHost removes every difference of spelling: case, a trailing dot, brackets
// and Unicode. Its result is what is judged, and also what is resolved.
func ParseHost(raw string) (Host, error) {
	if len(raw) > 4*maxNameBytes || !utf8.ValidString(raw) || strings.ContainsFunc(raw, unicode.IsControl) {
		return Host{}, errors.New("a host must be short text with no control characters")
	}
	if strings.HasPrefix(raw, "[") && strings.HasSuffix(raw, "]") {
		raw = raw[1 : len(raw)-1]
	}
	if address, err := netip.ParseAddr(raw); err == nil && address.Zone() == "" {
		return HostAt(address), nil
	}
	name, err := spelling.ToASCII(raw)
	// A bare "xn--" decodes to nothing, which at the end would pass for a trailing dot.
	if err != nil || strings.HasSuffix(name, ".") && strings.HasSuffix(raw, "-") {
		return Host{}, errors.New("it is not a valid host name")
	}
	name = strings.TrimSuffix(name, ".")
	if address, err := netip.ParseAddr(name); err == nil && address.Is4() {
		return HostAt(address), nil
	}
	if err := checkName(name); err != nil {
		return Host{}, err
	}
	return Host{name: name}, nil
}

func checkName(name string) error {
	if name == "" || len(name) > maxNameBytes {
		return fmt.Errorf("a host name has 1 to %d characters", maxNameBytes)
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelBytes {
			return fmt.Errorf("each part of a host name has 1 to %d characters", maxLabelBytes)
		}
		if rest := strings.TrimLeft(label, "abcdefghijklmnopqrstuvwxyz0123456789-_"); rest != "" {
			return fmt.Errorf("a host name cannot contain %q", rest[:1])
		}
	}
	// Other software reads 0x7f.1 and 2130706433 as addresses.
	last := name[strings.LastIndexByte(name, '.')+1:]
	if hex, isHex := strings.CutPrefix(last, "0x"); strings.Trim(last, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == "" {
		return errors.New("write an address as four numbers from 0 to 255 with no leading zeros, such as 203.0.113.7")
	}
	return nil
}

// ParseAuthority reads a Host header. The port is 0 if it has none.
func ParseAuthority(raw string) (Host, uint16, error) {
	text, port, err := cutPort(raw)
	if err != nil {
		return Host{}, 0, err
	}
	host, err := ParseHost(text)
	return host, port, err
}

func cutPort(raw string) (rest string, port uint16, err error) {
	i := strings.LastIndexByte(raw, ':')
	// An IPv6 address has colons of its own, and a port only after "]" or a prefix length.
	if i < 0 || strings.Count(raw, ":") > 1 && !strings.ContainsAny(raw[:i], "]/") {
		return raw, 0, nil
	}
	number, err := strconv.ParseUint(raw[i+1:], 10, 16)
	if err != nil || number == 0 {
		return "", 0, errors.New("a port is one number from 1 to 65535")
	}
	return raw[:i], uint16(number), nil
}

// Name is "" for an address.
func (h Host) Name() string { return h.name }

// Address is invalid for a name.
func (h Host) Address() netip.Addr { return h.address }

func (h Host) String() string {
	if h.address.IsValid() {
		return h.address.String()
	}
	return h.name
}

// Target is a host and a port.
type Target struct {
	Host Host
	Port uint16
}

func (t Target) String() string {
	if t.Host.address.IsValid() {
		return netip.AddrPortFrom(t.Host.address, t.Port).String()
	}
	return t.Host.name + ":" + strconv.Itoa(int(t.Port))
}
