package egress

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/internal/duplex"
	"github.com/yurt-sandbox/yurt/internal/policy"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// undeliveredBytes fit the gateway's send buffer, and not the guest's receive buffer.
const undeliveredBytes = 64 << 10

// leaveUndelivered returns once the gateway has written a whole reply, which its kernel still holds.
func (g *guest) leaveUndelivered(opening, replyHead string) net.Conn {
	w := g.w
	g.names.mu.Lock()
	g.names.aliases.Add(netip.MustParseAddrPort(g.address).Addr(), Must(policy.ParseHost(originName))(w))
	g.names.mu.Unlock()
	setBuffer := func(raw syscall.RawConn, option, size int) error {
		return raw.Control(func(fd uintptr) { Check(w, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, option, size)) })
	}
	Check(w, setBuffer(Must(g.tap.TCP.SyscallConn())(w), unix.SO_SNDBUF, 2*undeliveredBytes))
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return setBuffer(raw, unix.SO_RCVBUF, undeliveredBytes/8)
	}}
	conn := Must(dialer.Dial("tcp", g.address))(w)
	w.Cleanup(func() { reset(conn) })
	Must(io.WriteString(conn, opening))(w)
	if replyHead == "" {
		Check(w, duplex.CloseWrite(conn))
	}

	origin := Must(w.listener.Accept())(w)
	defer origin.Close()
	Must(origin.Read(make([]byte, 1)))(w)
	Must(io.WriteString(origin, replyHead))(w)
	Must(origin.Write(noise[:undeliveredBytes]))(w)
	Check(w, duplex.CloseWrite(origin))
	_, _ = io.Copy(io.Discard, origin)
	Eventually(w, func() error {
		if !closedTowards(w, conn) {
			return fmt.Errorf("the gateway holds no closed socket for %s", conn.LocalAddr())
		}
		return nil
	})
	return conn
}

// closedTowards reports whether the process has a descriptor for the gateway's end of
// conn, and has closed it with bytes still to send.
func closedTowards(t testing.TB, conn net.Conn) bool {
	for _, descriptor := range Must(os.ReadDir("/proc/self/fd"))(t) {
		fd, _ := strconv.Atoi(descriptor.Name())
		peer, _ := unix.Getpeername(fd)
		if peer, ok := peer.(*unix.SockaddrInet4); ok && peer.Port == conn.LocalAddr().(*net.TCPAddr).Port {
			info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
			return err == nil && (info.State == unix.BPF_TCP_FIN_WAIT1 || info.State == unix.BPF_TCP_LAST_ACK)
		}
	}
	return false
}

func TestAClosedSocketIsTheSandboxsUntilItHasDrained(t *testing.T) {
	for protocol, exchange := range map[string][2]string{
		"HTTP": {requestHead + "Connection: close\r\n\r\n", fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", undeliveredBytes)},
		"raw":  {"\x00raw", ""},
	} {
		for ending, end := range map[string]func(*guest){
			"delivered": func(*guest) {},
			"forbidden": func(g *guest) { g.Enforce(g.compile()) },
			"closed":    func(g *guest) { g.stop() },
		} {
			t.Run(protocol+" "+ending, func(t *testing.T) {
				g := newWorld(t, options{}).newGuest()
				conn := g.leaveUndelivered(exchange[0], exchange[1])
				settles(t, "the number of sockets in use", g.socketsUsed, 1)
				end(g)
				Equal(t, "the socket being held", closedTowards(t, conn), ending == "delivered")
				n, _ := io.Copy(io.Discard, conn)
				Equal(t, "the whole reply arriving", n >= undeliveredBytes, ending == "delivered")
				settles(t, "the number of sockets in use", g.socketsUsed, 0)
			})
		}
	}
}
