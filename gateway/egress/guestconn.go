package egress

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/gateway/sniff"
	"github.com/yurt-sandbox/yurt/gateway/spool"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

// The kernel has no event for the delivery of a closed socket's last byte.
const firstDrainPause, longestDrainPause = time.Millisecond, time.Second

// guestConn is a connection from the guest. Every byte of TCP crosses one, after
// any decompression, so this is where a sandbox's bandwidth and traffic are counted.
type guestConn struct {
	*sniff.Conn
	socket  *net.TCPConn
	sandbox *Sandbox
	line    *spool.Line
	// dialled is only a claim: the guest chooses it, and it opens nothing by itself.
	dialled policy.Target
	// life ends with a reset, or with the sandbox.
	life   context.Context
	end    context.CancelFunc
	closed atomic.Bool
	// writeEdges counts the starts and ends of writes, so it is odd during one.
	writeEdges atomic.Int64
	out        gatherer
}

func (s *Sandbox) newGuestConn(socket *net.TCPConn) *guestConn {
	c := &guestConn{Conn: &sniff.Conn{Conn: socket}, socket: socket, sandbox: s, dialled: s.names.target(socket.LocalAddr().(*net.TCPAddr).AddrPort())}
	c.life, c.end = context.WithCancel(s.life)
	c.out.to, c.line = pacedWriter{c}, s.meter.Line()
	return c
}

func (c *guestConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	c.line.Count(n, 0)
	c.sandbox.carry(n)
	return n, err
}

func (c *guestConn) Write(p []byte) (int, error) { return c.out.Write(p) }

// pacedWriter writes to the socket at the sandbox's bandwidth.
type pacedWriter struct{ *guestConn }

func (c pacedWriter) Write(p []byte) (int, error) {
	c.writeEdges.Add(1)
	defer c.writeEdges.Add(1)
	c.sandbox.carry(len(p))
	n, err := c.Conn.Write(p)
	c.line.Count(0, n)
	return n, err
}

// Close keeps the descriptor. Without it, what the kernel has yet to send would
// count against no budget, and could not be taken back by a tighter policy.
func (c *guestConn) Close() error {
	if !c.closed.Swap(true) {
		_ = c.socket.CloseWrite()
		_ = c.socket.CloseRead()
	}
	return nil
}

// finish closes the connection, and returns once the guest has all that was written
// or has been reset. Call it before forgetting a flow that may have to do that.
func (c *guestConn) finish() {
	_ = c.Close()
	for pause := firstDrainPause; c.draining(); pause = min(2*pause, longestDrainPause) {
		if beacon.Sleep(c.life, pause); c.life.Err() != nil {
			c.reset()
		}
	}
	_ = c.socket.Close()
	c.end()
}

func (c *guestConn) draining() (draining bool) {
	if raw, err := c.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
			// x/sys has TCP's states only under their BPF names.
			draining = err == nil && (info.State == unix.BPF_TCP_FIN_WAIT1 || info.State == unix.BPF_TCP_CLOSING || info.State == unix.BPF_TCP_LAST_ACK)
		})
	}
	return draining
}

func (c *guestConn) reset() {
	reset(c.socket)
	c.end()
}

// carry waits until the sandbox may move n more bytes, or has closed.
func (s *Sandbox) carry(n int) {
	s.carried.Store(int64(time.Since(s.started)))
	_ = s.bytes.WaitN(s.life, min(n, byteBurst))
}

// Idle is how long it is since the guest sent or received anything.
func (s *Sandbox) Idle() time.Duration {
	return time.Since(s.started) - time.Duration(s.carried.Load())
}
