package boot

import (
	"github.com/vishvananda/netlink"

	"github.com/yurt-sandbox/yurt/internal/link"
)

// configureNetwork sets no default route: the link leads only to the host, and
// without a route a connection elsewhere fails at once instead of hanging.
func configureNetwork() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(loopback); err != nil {
		return err
	}
	var device netlink.Link
	if err := await(func() (err error) { device, err = netlink.LinkByName("eth0"); return err }); err != nil {
		return err
	}
	return link.Guest.Configure(device)
}
