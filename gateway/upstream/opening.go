// Package upstream is the way out to origins: it resolves names, checks each
// address before it is dialled, and dials directly or through an operator's proxy.
package upstream

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

// opening is a private range that an operator lets policies name.
type opening struct {
	addresses netip.Prefix
	// port is 0 for any, and project is "" for any.
	port    uint16
	project string
}

const openingForm = "CIDR[:PORT][@ORGANISATION/PROJECT], such as 10.0.0.0/8:443@acme/web"

// Names are free text. A misplaced port would make an opening that never applies.
var projectForm, misplacedPort = regexp.MustCompile(`^.+/.+$`), regexp.MustCompile(`:\d+$`)

// parseOpening reads CIDR[:PORT][@ORGANISATION/PROJECT].
func parseOpening(text string) (opening, error) {
	addresses, project, scoped := strings.Cut(text, "@")
	project = strings.TrimSpace(project)
	rule, err := policy.ParseRule(api.Rule{Host: addresses})
	switch first, _, _ := strings.Cut(strings.TrimSpace(addresses), "/"); {
	case scoped && !rule.Addresses().IsValid() && !isAddress(first):
		// This may be a URL, with a password before the @.
		return opening{}, errors.New("must be " + openingForm)
	case err != nil:
		return opening{}, err
	case !rule.Addresses().IsValid():
		return opening{}, fmt.Errorf("%q is not an address range; write %s", addresses, openingForm)
	case scoped && (!projectForm.MatchString(project) || misplacedPort.MatchString(project)):
		return opening{}, fmt.Errorf("%q: write the project as ORGANISATION/PROJECT, after any port", addresses)
	case rule.Addresses().Bits() > 0 && policy.Classify(rule.Addresses().Addr()) == policy.Forbidden:
		return opening{}, fmt.Errorf("%q is link-local, multicast, reserved or a cloud's metadata service, and cannot be opened", addresses)
	}
	return opening{rule.Addresses(), rule.Port(), project}, nil
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

// Caller is who wants an address.
type Caller struct {
	// Project is "organisation/project".
	Project string
	// Named is set if the caller's policy names the host, which "*" does not.
	Named bool
}

// Check returns the reason that an address may not be dialled, or nil. The reason
// is for the guest, so it leaves out an address that the guest may not know.
func (n *Network) Check(caller Caller, to netip.AddrPort) error {
	address := to.Addr().Unmap()
	switch class := policy.Classify(address); {
	case class == policy.Forbidden:
		return errors.New("the address is link-local, multicast or reserved, which no policy can allow")
	case slices.Contains(n.ownPorts, to.Port()) && n.isOwn(address):
		return errors.New("the address is one of Yurt's own services")
	case class == policy.Public && !n.isOwn(address):
		return nil
	}
	opened := slices.ContainsFunc(n.openings, func(o opening) bool {
		return o.addresses.Contains(address) && (o.port == 0 || o.port == to.Port()) && (o.project == "" || o.project == caller.Project)
	})
	switch {
	case !opened:
		return errors.New("the address is private or the host's own, and the operator has not opened it (--allow-private)")
	case !caller.Named:
		return errors.New(`the address is private or the host's own, so a rule must name the host; "*" is only the public internet`)
	default:
		return nil
	}
}

// isLocal asks the kernel each time, since a host gains addresses while it runs.
// When the kernel cannot be asked, the address counts as local.
func isLocal(address netip.Addr) bool {
	if inner, ok := policy.Embedded(address); ok && isLocal(inner) || address.IsLoopback() {
		return true
	}
	routes, err := netlink.RouteGet(address.AsSlice())
	if err != nil {
		return !errors.Is(err, unix.ENETUNREACH) && !errors.Is(err, unix.EHOSTUNREACH) && !errors.Is(err, unix.EOPNOTSUPP)
	}
	return slices.ContainsFunc(routes, func(route netlink.Route) bool { return route.Type != unix.RTN_UNICAST })
}
