package guest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// thaw puts right what the guest missed while it was stopped, and only then lets its
// commands run. If the clock or the generator cannot be set, they stay frozen.
func (c call) thaw(thaw agent.Thaw) error {
	if err := cmp.Or(setClock(thaw.UnixNano), reseed(thaw.Entropy)); err != nil {
		return err
	}
	if thaw.Restored != nil {
		// The workload is root and may have broken either, which is no reason to strand it.
		_ = inherit(*thaw.Restored)
		_ = resetConnections(c.host.RemoteAddr().(*net.TCPAddr))
	}
	return c.commands.Thaw(thaw.UnixNano)
}

// inherit renames a guest that is restored as another sandbox, and keeps whatever
// else its files say.
func inherit(name agent.Name) error {
	before, err := os.Hostname()
	if id, _ := os.ReadFile("/etc/machine-id"); err != nil || name.Hostname == "" || string(id) == name.MachineID+"\n" {
		return err
	}
	hosts, _ := os.ReadFile("/etc/hosts")
	return errors.Join(takeName(name), overwrite("/etc/hosts", strings.Replace(string(hosts), hostsLine(before), hostsLine(name.Hostname), 1)))
}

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
