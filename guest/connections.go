package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// resetConnections ends the connections whose other end was on the snapshot's host,
// so that a program which waits on one hears of it. It spares the one from keep.
func resetConnections(keep *net.TCPAddr) error {
	var errs []error
	own := net.ParseIP(agent.GuestIP)
	// IPv6 sockets can hold IPv4 connections.
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, err := netlink.SocketDiagTCP(family)
		errs = append(errs, err)
		for _, socket := range sockets {
			local := &net.TCPAddr{IP: socket.ID.Source, Port: int(socket.ID.SourcePort)}
			remote := &net.TCPAddr{IP: socket.ID.Destination, Port: int(socket.ID.DestinationPort)}
			inside := remote.IP.Equal(own) || remote.IP.IsLoopback() || remote.Port == 0
			if !local.IP.Equal(own) || inside || local.Port == agent.Port && remote.Port == keep.Port {
				continue
			}
			if err := netlink.SocketDestroy(local, remote); err != nil {
				errs = append(errs, fmt.Errorf("reset the connection to %s: %w", remote, err))
			}
		}
	}
	return errors.Join(errs...)
}

// resetContainerConnections is resetConnections for the other network namespaces. Their
// connections leave by NAT, so the kernel has a list of just those.
func resetContainerConnections() error {
	// Asking for the list would load its modules into every guest.
	if _, err := os.Stat("/sys/module/nf_nat"); err != nil {
		return nil
	}
	flows, err := netlink.ConntrackTableList(netlink.ConntrackTable, unix.AF_INET)
	own := net.ParseIP(agent.GuestIP)
	var outward []netlink.IPTuple
	for _, flow := range flows {
		if flow.Forward.Protocol == unix.IPPROTO_TCP && flow.Reverse.DstIP.Equal(own) && !flow.Forward.SrcIP.Equal(own) {
			outward = append(outward, flow.Forward)
		}
	}
	if len(outward) == 0 {
		return err
	}
	paths, _ := filepath.Glob("/proc/[0-9]*/ns/net")
	seen := map[string]bool{}
	for _, path := range paths {
		if id, gone := os.Readlink(path); gone == nil && !seen[id] {
			seen[id] = true
			err = errors.Join(err, resetWithin(path, outward))
		}
	}
	return err
}

func resetWithin(path string, flows []netlink.IPTuple) error {
	namespace, err := netns.GetFromPath(path)
	if err != nil {
		return err
	}
	defer namespace.Close()
	within, err := netlink.NewHandleAt(namespace, unix.NETLINK_INET_DIAG)
	if err != nil {
		return err
	}
	defer within.Close()
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, listErr := within.SocketDiagTCP(family)
		err = errors.Join(err, listErr)
		for _, socket := range sockets {
			id := socket.ID
			if slices.ContainsFunc(flows, func(flow netlink.IPTuple) bool {
				return flow.SrcPort == id.SourcePort && flow.DstPort == id.DestinationPort && flow.SrcIP.Equal(id.Source) && flow.DstIP.Equal(id.Destination)
			}) {
				err = errors.Join(err, within.SocketDestroy(&net.TCPAddr{IP: id.Source, Port: int(id.SourcePort)}, &net.TCPAddr{IP: id.Destination, Port: int(id.DestinationPort)}))
			}
		}
	}
	return err
}
