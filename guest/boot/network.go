package boot

import (
	"errors"
	"io/fs"
	"net"
	"os"

	"github.com/vishvananda/netlink"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/internal/link"
)

// configureNetwork routes everything to the host, which alone decides what
// leaves. So one snapshot serves sandboxes with a network and without.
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
	if err := link.Guest.Configure(device); err != nil {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{LinkIndex: device.Attrs().Index, Gw: net.ParseIP(agent.HostIP)})
}

// nameResolver replaces the file, since in many images it is a link to nowhere.
func nameResolver() error {
	const path, content = "/etc/resolv.conf", "nameserver " + agent.HostIP + "\n"
	// A full disk might not take it again.
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() == int64(len(content)) {
		if text, _ := os.ReadFile(path); string(text) == content {
			return nil
		}
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}
