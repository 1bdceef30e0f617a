// Package sniff reads a guest's bytes before, and beside, the standard library:
// to tell which protocol a connection speaks, and to see the ambiguities in
// HTTP/1 that net/http resolves without a word.
package sniff

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/internal/duplex"
)

// Protocol is what a connection opens with.
type Protocol int

// The protocols. Silent is a connection that has sent nothing.
const (
	Silent Protocol = iota
	Raw
	HTTP
	TLS
)

const (
	maxPeekBytes = 80 << 10
	// linePatience is how long text with no line end may be the start of a request.
	linePatience = 250 * time.Millisecond
	helloTimeout = 30 * time.Second
)

// Opening is the start of a connection.
type Opening struct {
	Protocol Protocol
	// ServerName is TLS's SNI. Malformed is set if no ClientHello could be read.
	ServerName string
	Malformed  bool
}

// Conn can be read from the start after a Peek.
type Conn struct {
	net.Conn
	peeked []byte

	mu          sync.Mutex
	interrupted bool
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(c.peeked) == 0 {
		c.peeked = nil
		return c.Conn.Read(p)
	}
	n := copy(p, c.peeked)
	c.peeked = c.peeked[n:]
	return n, nil
}

// CloseWrite half-closes the connection, or closes one that cannot do that.
func (c *Conn) CloseWrite() error { return duplex.CloseWrite(c.Conn) }

// Await waits for some bytes, for at most patience if that is not 0.
func (c *Conn) Await(patience time.Duration) error {
	c.mu.Lock()
	switch {
	case c.interrupted:
	case patience == 0:
		_ = c.SetReadDeadline(time.Time{})
	default:
		_ = c.SetReadDeadline(time.Now().Add(patience))
	}
	c.mu.Unlock()
	if len(c.peeked) >= maxPeekBytes {
		return io.ErrShortBuffer
	}
	chunk := make([]byte, 2048)
	n, err := io.ReadAtLeast(c.Conn, chunk, 1)
	if c.peeked = append(c.peeked, chunk[:n]...); n > 0 {
		return nil
	}
	return err
}

// Interrupt makes a Peek or an Await in another goroutine return.
func (c *Conn) Interrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interrupted = true
	_ = c.SetReadDeadline(time.Unix(1, 0))
}

// Resume makes the connection fit for Read once peeking is over.
func (c *Conn) Resume() { _ = c.SetReadDeadline(time.Time{}) }

// Peek waits up to patience for a first byte, and then reads just enough to tell.
func (c *Conn) Peek(patience time.Duration) Opening {
	if c.Await(patience) != nil {
		return Opening{}
	}
	if len(c.peeked) == 1 && IsTLSRecord(c.peeked) {
		_ = c.Await(helloTimeout)
	}
	if IsTLSRecord(c.peeked) {
		return c.readHello()
	}
	var line FirstLine
	for seen := 0; ; {
		if line.IsRequest(c.peeked[seen:]) && !line.binary {
			return Opening{Protocol: HTTP}
		}
		if seen = len(c.peeked); line.settled || line.binary || c.Await(linePatience) != nil {
			return Opening{Protocol: Raw}
		}
	}
}

// IsTLSRecord reports whether a stream's first byte, and its second if there is one,
// fit TLS. Any record counts, since some servers skip an alert that comes before the hello.
func IsTLSRecord(start []byte) bool {
	const firstType, lastType, majorVersion = 20, 24, 3
	return start[0] >= firstType && start[0] <= lastType && (len(start) == 1 || start[1] == majorVersion)
}

var errEnough = errors.New("the hello has been read")

// readHello lets crypto/tls do the parsing, and stops it before it answers.
func (c *Conn) readHello() Opening {
	opening := Opening{Protocol: TLS, Malformed: true}
	_ = tls.Server(&eavesdropper{Conn: c, deadline: time.Now().Add(helloTimeout)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			opening.ServerName, opening.Malformed = hello.ServerName, false
			return nil, errEnough
		},
	}).Handshake()
	return opening
}

// eavesdropper reads without consuming, and writes nothing.
type eavesdropper struct {
	*Conn
	offset   int
	deadline time.Time
}

func (e *eavesdropper) Read(p []byte) (int, error) {
	if e.offset == len(e.peeked) {
		if err := e.Await(max(time.Until(e.deadline), 1)); err != nil {
			return 0, err
		}
	}
	n := copy(p, e.peeked[e.offset:])
	e.offset += n
	return n, nil
}

func (*eavesdropper) Write(p []byte) (int, error) { return len(p), nil }
