package duplex

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func pair(t *testing.T) (near, far *net.TCPConn) {
	listener := Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer listener.Close()
	near = Must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))(t)
	t.Cleanup(func() { _ = near.Close() })
	Check(t, near.SetDeadline(time.Now().Add(Patience)))
	return near, Must(listener.AcceptTCP())(t)
}

func joined(ctx context.Context, t *testing.T) (client, server *net.TCPConn, wait func()) {
	client, a := pair(t)
	server, b := pair(t)
	done := make(chan struct{})
	go func() {
		defer close(done)
		Join(ctx, a, b)
	}()
	return client, server, func() {
		select {
		case <-done:
		case <-time.After(Patience):
			t.Error("the connections are still joined")
		}
	}
}

func TestTheTailReachesASlowReader(t *testing.T) {
	t.Parallel()
	const size = 4 << 20
	client, server, wait := joined(t.Context(), t)
	Check(t, client.CloseWrite())
	go func() {
		_, _ = io.Copy(io.Discard, server)
		_, _ = server.Write(make([]byte, size))
		_ = server.Close()
	}()
	for range size >> 16 {
		time.Sleep(time.Millisecond)
		Must(io.CopyN(io.Discard, client, 1<<16))(t)
	}
	Equal(t, "what follows", len(Must(io.ReadAll(client))(t)), 0)
	wait()
}

func TestTheEndOfTheContextIsAReset(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	client, server, wait := joined(ctx, t)
	cancel()
	for _, conn := range []net.Conn{client, server} {
		_, err := io.ReadAll(conn)
		Equal(t, "whether it was reset", errors.Is(err, syscall.ECONNRESET), true)
	}
	wait()
}

func TestAServerThatReadsNothingCannotHoldOnToAClientThatHasGone(t *testing.T) {
	t.Parallel()
	client, _, wait := joined(t.Context(), t)
	for err := error(nil); err == nil; _, err = client.Write(make([]byte, 1<<20)) {
		Check(t, client.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	}
	Check(t, errors.Join(client.SetLinger(0), client.Close()))
	wait()
}
