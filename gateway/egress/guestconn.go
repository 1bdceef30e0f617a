package egress

import (
	"github.com/yurt-sandbox/yurt/gateway/sniff"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

// guestConn is a connection from the guest. Every byte of TCP crosses one, after
// any decompression, so this is where a sandbox's bandwidth is counted.
type guestConn struct {
	*sniff.Conn
	sandbox *Sandbox
	// dialled is only a claim: the guest chooses it, and it opens nothing by itself.
	dialled policy.Target
}

func (c *guestConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.sandbox.carry(n)
	return n, err
}

func (c *guestConn) Write(p []byte) (int, error) {
	c.sandbox.carry(len(p))
	return c.Conn.Write(p)
}

func (c *guestConn) reset() { reset(c.Conn.Conn) }

// carry waits until the sandbox may move n more bytes, or has closed.
func (s *Sandbox) carry(n int) { _ = s.bytes.WaitN(s.life, min(n, byteBurst)) }
