package hostapi

import (
	"context"
	"errors"
	"net"
	"os"
)

// Guests is how the gateway reaches into a guest's namespace, which it cannot enter.
type Guests interface {
	// Dial connects to a sandbox's agent.
	Dial(ctx context.Context, sandbox Sandbox) (Link, error)
	// Tap opens the sockets for a sandbox's traffic. It fails while another Tap is open.
	Tap(ctx context.Context, sandbox Sandbox) (Tap, error)
}

// Link is a way into a guest.
type Link struct {
	Conn net.Conn
	// VM is the hypervisor's pidfd. A dead guest resets no connection, and an open
	// one would keep its namespace alive, so the holder must watch this. It gives
	// another user no power over the process.
	VM *os.File
}

// Tap is where all that a guest sends arrives, whatever its destination. While
// nobody holds one, the guest has no network.
type Tap struct {
	// TCP's connections have the address that the guest dialled as their local address.
	TCP *net.TCPListener
	// UDP gives each datagram's destination as IP_ORIGDSTADDR.
	UDP *net.UDPConn
	// Replies sends UDP with a header of the sender's making, since an answer must
	// come from the port that was asked. It receives nothing.
	Replies *net.IPConn
	// VM is as in Link.
	VM *os.File
}

// Close closes the sockets, and not VM.
func (t Tap) Close() error { return errors.Join(t.TCP.Close(), t.UDP.Close(), t.Replies.Close()) }
