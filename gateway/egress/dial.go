package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/duplex"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

// path is a checked way to a target: either addresses, or the operator's proxy.
type path struct {
	target    policy.Target
	addresses []netip.AddrPort
	proxied   bool
}

// findPath resolves a target, and keeps the addresses that may be dialled.
func (s *Sandbox) findPath(ctx context.Context, target policy.Target) (path, error) {
	rules, p := s.rules.Load(), path{target: target}
	if verdict := rules.policy.Decide(target); verdict.Action == policy.Deny {
		return p, denied(verdict.Rule)
	}
	resolved, err := s.resolve(ctx, target.Host)
	if err != nil {
		return p, err
	}
	var refused *refusal
	if len(resolved) == 0 {
		refused = rules.refusesAddress(s.Network, target, netip.Addr{})
	}
	for _, address := range resolved {
		if r := rules.refusesAddress(s.Network, target, address); r == nil {
			p.addresses = append(p.addresses, netip.AddrPortFrom(address, target.Port))
		} else if refused == nil {
			refused = r
		}
	}
	p.proxied = len(resolved) == 0 || slices.ContainsFunc(p.addresses, func(a netip.AddrPort) bool { return !s.Network.Direct(a.Addr()) })
	// The proxy chooses among a name's addresses, so all of them must be allowed.
	if refused != nil && (p.proxied || len(p.addresses) == 0) {
		return p, refused
	}
	return p, nil
}

// dial is the only way to an origin's TCP port. A later policy that forbids the
// address closes the connection.
func (s *Sandbox) dial(ctx context.Context, target policy.Target) (net.Conn, error) {
	p, err := s.findPath(ctx, target)
	if err != nil {
		return nil, err
	}
	reached := p.addresses
	judge := func(rules *Rules) *refusal {
		if len(reached) == 0 {
			return rules.refusesAddress(s.Network, target, netip.Addr{})
		}
		for _, address := range reached {
			if refused := rules.refusesAddress(s.Network, target, address.Addr()); refused != nil {
				return refused
			}
		}
		return nil
	}
	return s.open(&flow{judge: judge}, func() (net.Conn, error) {
		if p.proxied {
			return s.Network.Tunnel(ctx, target)
		}
		conn, err := upstream.Dial(ctx, p.addresses)
		if err == nil {
			reached = []netip.AddrPort{conn.RemoteAddr().(*net.TCPAddr).AddrPort()}
		}
		return conn, err
	})
}

func tooManySockets() *refusal {
	return tooMany(fmt.Sprintf("the sandbox has too many open connections; the limit is %d sockets, counting both ends", maxSockets))
}

// open connects within the sandbox's budget, and makes the connection f's.
func (s *Sandbox) open(f *flow, connect func() (net.Conn, error)) (net.Conn, error) {
	release, ok := s.sockets.take()
	if !ok {
		return nil, tooManySockets()
	}
	conn, err := connect()
	if err != nil {
		release()
		return nil, err
	}
	f.end = func() { reset(conn) }
	forget, refused := s.admit(f)
	owned := &ownedConn{Conn: conn, closed: func() { forget(); release() }}
	if refused != nil {
		_ = owned.Close()
		return nil, refused
	}
	return owned, nil
}

// ownedConn gives back what it holds when it is closed.
type ownedConn struct {
	net.Conn
	closed func()
}

func (c *ownedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

func (c *ownedConn) CloseWrite() error { return duplex.CloseWrite(c.Conn) }

// reset discards what is unsent, and leaves no socket to keep a namespace alive.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// asRefusal words an error itself. An error's own text can quote the origin, which
// may have echoed a secret, or show addresses that the guest does not know.
func asRefusal(err error) *refusal {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	for _, plain := range []error{upstream.ErrNoSuchName, upstream.ErrNoAddress, upstream.ErrNoResolver} {
		if errors.Is(err, plain) {
			return unreachable(plain.Error())
		}
	}
	if proxy, ok := errors.AsType[upstream.ProxyError](err); ok {
		return unreachable(proxy.Error())
	}
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return unreachable("the origin's certificate " + certificateFault(unverified.Err))
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return unreachable("the origin refused the connection")
	case errors.Is(err, syscall.ENETUNREACH) || errors.Is(err, syscall.EHOSTUNREACH):
		return unreachable("the host has no route to the origin")
	case os.IsTimeout(err) || errors.Is(err, context.DeadlineExceeded):
		return unreachable("the origin did not answer in time")
	default:
		return unreachable("the origin closed the connection, or did not answer in the protocol that was asked for")
	}
}

func certificateFault(err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "is for another name"
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "is from an authority that the gateway does not trust; an operator can add one with --upstream-ca"
	}
	return "has expired or is not valid"
}
