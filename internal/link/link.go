// Package link sets up either end of the wire between a guest and its host.
package link

import (
	"fmt"
	"net"

	"github.com/vishvananda/netlink"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// End is one side of the wire.
type End struct{ ip, peerIP, peerMAC string }

// The two ends.
var (
	Guest = End{agent.GuestIP, agent.HostIP, agent.HostMAC}
	Host  = End{agent.HostIP, agent.GuestIP, agent.GuestMAC}
)

// Configure addresses device and brings it up. The peer's hardware address is
// fixed, so that no call waits for ARP and no snapshot holds a stale entry.
func (e End) Configure(device netlink.Link) error {
	address := &net.IPNet{IP: net.ParseIP(e.ip), Mask: net.CIDRMask(agent.PrefixBits, 32)}
	if err := netlink.AddrAdd(device, &netlink.Addr{IPNet: address}); err != nil {
		return fmt.Errorf("add address: %w", err)
	}
	if err := netlink.LinkSetUp(device); err != nil {
		return fmt.Errorf("bring the link up: %w", err)
	}
	peerMAC, err := net.ParseMAC(e.peerMAC)
	if err != nil {
		return err
	}
	return netlink.NeighSet(&netlink.Neigh{
		LinkIndex:    device.Attrs().Index,
		State:        netlink.NUD_PERMANENT,
		IP:           net.ParseIP(e.peerIP),
		HardwareAddr: peerMAC,
	})
}
