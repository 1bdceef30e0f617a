// Package netns gives each VM a network namespace that holds its tap and no uplink.
package netns

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/internal/link"
	"github.com/yurt-sandbox/yurt/internal/thread"
)

// Tap is the device's name in every namespace.
const Tap = "tap0"

const maxDials = 4

// Namespace has no name and no mount. It lasts while its VM, this handle or a
// socket in it does, so no crash can leave one behind.
type Namespace struct {
	file *os.File
	// dials bounds the threads that a guest can tie up by not answering.
	dials *semaphore.Weighted
}

func hold(file *os.File) *Namespace { return &Namespace{file, semaphore.NewWeighted(maxDials)} }

// Create makes a namespace whose tap the user owner may open.
func Create(owner int) (*Namespace, error) {
	var file *os.File
	err := thread.Throwaway(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if err := createTap(owner); err != nil {
			return fmt.Errorf("tap: %w", err)
		}
		if err := routeAllToGateway(); err != nil {
			return fmt.Errorf("routes: %w", err)
		}
		if err := installRules(); err != nil {
			return fmt.Errorf("nftables: %w", err)
		}
		file, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	return hold(file), nil
}

// OfProcess opens the namespace that a VM is in.
func OfProcess(pid int) (*Namespace, error) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return nil, err
	}
	return hold(file), nil
}

// Close lets go of the namespace.
func (n *Namespace) Close() error { return n.file.Close() }

// Do runs f on a throwaway thread inside the namespace.
func (n *Namespace) Do(f func() error) error {
	return thread.Throwaway(func() error {
		raw, err := n.file.SyscallConn()
		if err != nil {
			return err
		}
		var enterErr error
		err = raw.Control(func(fd uintptr) { enterErr = unix.Setns(int(fd), unix.CLONE_NEWNET) })
		if err = errors.Join(err, enterErr); err != nil {
			return fmt.Errorf("enter the VM's network namespace: %w", err)
		}
		return f()
	})
}

// DialAgent connects to the guest's agent.
func (n *Namespace) DialAgent(ctx context.Context) (conn net.Conn, err error) {
	if err := n.dials.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer n.dials.Release(1)
	err = n.Do(func() (err error) {
		// A literal address is dialled on this thread. Keepalives would wake idle guests.
		dialer := net.Dialer{KeepAlive: -1}
		conn, err = dialer.DialContext(ctx, "tcp4", net.JoinHostPort(agent.GuestIP, strconv.Itoa(agent.Port)))
		return err
	})
	if err != nil {
		return nil, err
	}
	// A socket that lingered for a dead guest's goodbye would hold the namespace.
	return conn, conn.(*net.TCPConn).SetLinger(0)
}

// OpenTap returns the tap's queue, for a hypervisor that takes it as a descriptor.
func (n *Namespace) OpenTap() (tap *os.File, err error) {
	err = n.Do(func() (err error) { tap, err = openTap(); return err })
	return tap, err
}

func openTap() (*os.File, error) {
	request, err := unix.NewIfreq(Tap)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /dev/net/tun: %w", err)
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), Tap), nil
}

func createTap(owner int) error {
	err := os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The firewall never sees ARP, and each request answered would add an entry to a
	// table whose limit the whole host shares. Neither end needs ARP.
	if err := os.WriteFile("/proc/sys/net/ipv4/conf/all/arp_ignore", []byte("8"), 0); err != nil {
		return err
	}
	tap, err := openTap()
	if err != nil {
		return err
	}
	defer tap.Close()
	if err := unix.IoctlSetInt(int(tap.Fd()), unix.TUNSETOWNER, owner); err != nil {
		return err
	}
	if err := unix.IoctlSetInt(int(tap.Fd()), unix.TUNSETPERSIST, 1); err != nil {
		return err
	}
	device, err := netlink.LinkByName(Tap)
	if err != nil {
		return err
	}
	// A restored guest remembers this address.
	mac, _ := net.ParseMAC(agent.HostMAC)
	if err := netlink.LinkSetHardwareAddr(device, mac); err != nil {
		return err
	}
	return link.Host.Configure(device)
}
