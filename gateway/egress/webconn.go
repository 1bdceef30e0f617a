package egress

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/yurt-sandbox/yurt/gateway/sniff"
	"github.com/yurt-sandbox/yurt/internal/duplex"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

// webConn is HTTP from the guest, in the clear or with its TLS taken off.
type webConn struct {
	net.Conn
	guest *guestConn
	// serverName is the SNI, and is zero without TLS.
	serverName         policy.Host
	framing            sniff.Framing
	asked, toldProblem atomic.Bool
	// spent is set once no further request may be read.
	spent atomic.Bool
	// saidAll is set once the guest has ended its side after a whole HTTP/1 request.
	saidAll atomic.Bool
	path    atomic.Pointer[foundPath]
	closed  chan struct{}
	closing sync.Once

	mu sync.Mutex
	// host is what every request on the connection must be for.
	host   policy.Host
	forget func()
}

func (c *webConn) Read(p []byte) (int, error) {
	if c.spent.Load() {
		return 0, io.EOF
	}
	n, err := c.Conn.Read(p)
	c.framing.Scan(p[:n])
	if errors.Is(err, io.EOF) && c.framing.BetweenRequests() {
		c.saidAll.Store(true)
	}
	return n, err
}

func (c *webConn) CloseWrite() error { return duplex.CloseWrite(c.Conn) }

func (c *webConn) Close() error {
	defer c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

func (c *webConn) scheme() string {
	if c.serverName == (policy.Host{}) {
		return "http"
	}
	return "https"
}

// pin ties the connection to its SNI, or else to its first request's host, and
// returns that. Once it has been allowed, a policy against the host closes it.
func (c *webConn) pin(s *Sandbox, host policy.Host) policy.Host {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.host = cmp.Or(c.host, c.serverName, host); c.forget != nil {
		return c.host
	}
	host = c.host
	forget, refused := s.admit(&flow{end: c.guest.reset, judge: func(rules *Rules) *refusal {
		if _, verdict := rules.route(c.guest.dialled, host); verdict.Action == policy.Deny {
			return denied(verdict.Rule)
		}
		return nil
	}})
	if refused == nil {
		c.forget = forget
	}
	return c.host
}

func (c *webConn) unpin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.forget != nil {
		c.forget()
	}
	// A stream that is still starting must not register the connection again.
	c.forget = func() {}
}
