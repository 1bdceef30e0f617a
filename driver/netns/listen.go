package netns

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// The gateway's sockets are on loopback, so only the diverting rule leads to them.
const (
	gatewayIP   = "127.0.0.1"
	gatewayPort = 1
	backlog     = 256
)

// routeAllToGateway makes every address local, so that the gateway's sockets can
// answer as any. There is still no way out of the namespace.
func routeAllToGateway() error {
	// A limited refusal is a silent drop, which clients wait out.
	if err := os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0); err != nil {
		return err
	}
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(loopback); err != nil {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{
		LinkIndex: loopback.Attrs().Index, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST,
		Dst: &net.IPNet{IP: net.IPv4zero, Mask: net.CIDRMask(0, 32)},
	})
}

// Listen opens the sockets that the rules divert the guest's traffic to.
func (n *Namespace) Listen() (hostapi.Tap, error) {
	var files []*os.File
	open := func(kind, protocol int, prepare func(fd int) error) error {
		fd, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, protocol)
		if err != nil {
			return err
		}
		files = append(files, os.NewFile(uintptr(fd), "tap"))
		return errors.Join(unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_TRANSPARENT, 1), prepare(fd))
	}
	address := &unix.SockaddrInet4{Addr: [4]byte(ip(gatewayIP)), Port: gatewayPort}
	err := n.Do(func() error {
		return errors.Join(
			open(unix.SOCK_STREAM, 0, func(fd int) error {
				// The connections of an earlier gateway may still be closing.
				return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, address), unix.Listen(fd, backlog))
			}),
			open(unix.SOCK_DGRAM, 0, func(fd int) error {
				return errors.Join(unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_RECVORIGDSTADDR, 1), unix.Bind(fd, address))
			}),
			open(unix.SOCK_RAW, unix.IPPROTO_UDP, func(fd int) error {
				acceptNothing := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
				return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, acceptNothing)
			}),
		)
	})
	if err != nil {
		for _, file := range files {
			_ = file.Close()
		}
		return hostapi.Tap{}, fmt.Errorf("listen for the guest's traffic: %w", err)
	}
	return hostapi.TapOf(files[0], files[1], files[2])
}
