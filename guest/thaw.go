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
	return c.commands.Thaw(thaw.UnixNano)
}

// inherit goes on past a failure. The workload is root and may have broken any of
// this, which is no reason to strand it.
func (c call) inherit(inherit agent.Inherit) {
	_, _ = reseed(inherit.Entropy), setClock(inherit.UnixNano)
	if inherit.Name != nil {
		c.commands.SetEnv(inherit.Env)
		c.commands.ExpectNoReaders()
		_ = rename(*inherit.Name)
	}
	_ = resetConnections(c.host.RemoteAddr().(*net.TCPAddr))
	_ = resetContainerConnections()
}

// rename keeps whatever else the guest's files say.
func rename(name agent.Name) error {
	if id, _ := os.ReadFile("/etc/machine-id"); string(id) == name.MachineID+"\n" {
		return unix.Sethostname([]byte(name.Hostname))
	}
	before, _ := os.ReadFile("/etc/hostname")
	hosts, _ := os.ReadFile("/etc/hosts")
	renamed := strings.Replace(string(hosts), hostsLine(strings.TrimSpace(string(before))), hostsLine(name.Hostname), 1)
	return errors.Join(takeName(name), overwrite("/etc/hosts", renamed))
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
