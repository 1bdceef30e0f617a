package duplex

import (
	"context"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type tcpConn interface {
	syscall.Conn
	SetLinger(seconds int) error
	Close() error
}

// socket is the TCP connection beneath a Conn.
type socket struct{ tcpConn }

func socketOf(conn net.Conn) socket {
	if tcp, ok := conn.(tcpConn); ok {
		return socket{tcp}
	}
	return socketOf(conn.(interface{ NetConn() net.Conn }).NetConn())
}

func (s socket) control(use func(fd int)) {
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// events is what poll reports unasked. Unlike a read, it leaves an error in place.
func (s socket) events() (events int16) {
	s.control(func(fd int) {
		polled := []unix.PollFd{{Fd: int32(fd)}}
		_, _ = unix.Poll(polled, 0)
		events = polled[0].Revents
	})
	return events
}

// flush waits until the peer has all that was written, since a reset would discard the
// rest. It reports false if ctx ended first.
func (s socket) flush(ctx context.Context) bool {
	for pause := time.Millisecond; s.sending(); pause = min(2*pause, 200*time.Millisecond) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
	return true
}

func (s socket) sending() (sending bool) {
	s.control(func(fd int) {
		unacknowledged, _ := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		sending = unacknowledged > 0 && err == nil && info.State != unix.BPF_TCP_CLOSE
	})
	return sending
}
