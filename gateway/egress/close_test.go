package egress

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/internal/policy"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// resources names the process's goroutines and sockets. Neither kind of name is used twice.
func resources() map[string]string {
	all, stacks := map[string]string{}, make([]byte, 8*mib)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		name, _, _ := strings.Cut(stack, " [")
		all[name] = stack
	}
	descriptors, _ := os.ReadDir("/proc/self/fd")
	for _, descriptor := range descriptors {
		if name, _ := os.Readlink("/proc/self/fd/" + descriptor.Name()); strings.HasPrefix(name, "socket:") {
			all[name] = name
		}
	}
	return all
}

// ownSocket keeps a socket of the test's from counting as the gateway's.
func ownSocket(t testing.TB, known map[string]string, conn net.Conn) {
	Check(t, Must(conn.(*net.TCPConn).SyscallConn())(t).Control(func(fd uintptr) {
		known[Must(os.Readlink(fmt.Sprint("/proc/self/fd/", fd)))(t)] = ""
	}))
}

// stuck plays both ends by hand, and closes neither, so only Close can free what is between.
type stuck struct {
	*guest
	known map[string]string
}

func (s stuck) open() *net.TCPConn {
	conn := s.connect()
	ownSocket(s.w, s.known, conn)
	settles(s.w, "the number of sockets in use, up to one", func() int { return min(s.socketsUsed(), 1) }, 1)
	return conn
}

func (s stuck) say(to io.Writer, text string) { Must(io.WriteString(to, text))(s.w) }

func (s stuck) sayOverTLS(text string) {
	conn := s.connectTLS()
	ownSocket(s.w, s.known, conn.NetConn())
	s.say(conn, text)
}

func (s stuck) accept() *net.TCPConn {
	conn := Must(s.w.listener.Accept())(s.w)
	s.w.Cleanup(func() { _ = conn.Close() })
	ownSocket(s.w, s.known, conn)
	return conn.(*net.TCPConn)
}

// exchange sends a request, and returns once the guest has the head of the origin's reply.
func (s stuck) exchange(headers, reply string) (guest, origin *net.TCPConn) {
	guest = s.open()
	s.say(guest, requestHead+headers+"\r\n")
	origin = s.accept()
	Must(http.ReadRequest(bufio.NewReader(origin)))(s.w)
	s.say(origin, reply)
	Equal(s.w, "the status", Must(http.ReadResponse(bufio.NewReader(guest), nil))(s.w).Status, reply[len("HTTP/1.1 "):strings.Index(reply, "\r")])
	return guest, origin
}

func (s stuck) relayed() (guest, origin *net.TCPConn) {
	guest = s.open()
	s.say(guest, "\x00raw")
	origin = s.accept()
	Must(io.ReadFull(origin, make([]byte, 4)))(s.w)
	return guest, origin
}

func (s stuck) halfClose(from, to *net.TCPConn) {
	Check(s.w, from.CloseWrite())
	Must(io.ReadAll(to))(s.w)
}

func (s stuck) webSocket() (guest, origin *net.TCPConn) {
	const upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n"
	return s.exchange(upgrade, "HTTP/1.1 101 Switching Protocols\r\n"+upgrade+"\r\n")
}

const requestHead = "GET / HTTP/1.1\r\nHost: " + originName + "\r\n"

var waysToStick = map[string]func(stuck){
	"both ends silent": func(s stuck) { s.open(); s.accept() },
	"mid-hello":        func(s stuck) { s.say(s.open(), "\x16\x03\x01\x02\x00\x01") },
	"mid-handshake":    func(s stuck) { s.abandonHandshake() },
	"before a request": func(s stuck) { s.sayOverTLS("") },
	"mid-headers":      func(s stuck) { s.sayOverTLS(requestHead) },
	"mid-preface":      func(s stuck) { s.sayOverTLS("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n") },
	"mid-body":         func(s stuck) { s.say(s.open(), requestHead+"Content-Length: 9\r\n\r\npart"); s.accept() },
	"silent origin":    func(s stuck) { s.say(s.open(), requestHead+"\r\n"); s.accept() },
	"silent TLS origin": func(s stuck) {
		s.sayOverTLS(requestHead + "\r\n")
		Must(s.accept().Read(make([]byte, 1)))(s.w)
	},
	"kept alive":         func(s stuck) { s.exchange("", "HTTP/1.1 204 No Content\r\n\r\n") },
	"mid-reply":          func(s stuck) { s.exchange("", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart") },
	"WebSocket":          func(s stuck) { s.webSocket() },
	"WebSocket, halved":  func(s stuck) { s.halfClose(s.webSocket()) },
	"raw":                func(s stuck) { s.relayed() },
	"guest half-closed":  func(s stuck) { s.halfClose(s.relayed()) },
	"origin half-closed": func(s stuck) { guest, origin := s.relayed(); s.halfClose(origin, guest) },
}

// deaf sends a ClientHello, and gives up on hearing the first byte of the answer.
type deaf struct{ net.Conn }

func (d deaf) Read(p []byte) (int, error) {
	_, err := d.Conn.Read(p[:1])
	return 0, cmp.Or(err, io.ErrNoProgress)
}

func (s stuck) abandonHandshake() {
	Equal(s.w, "the handshake's end", tls.Client(deaf{s.open()}, s.trust()).Handshake(), io.ErrNoProgress)
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	for name, stick := range waysToStick {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			known := resources()
			g := w.newGuest()
			// Raw TCP has no name but the one that its address stands for.
			g.names.mu.Lock()
			g.names.aliases.Add(netip.MustParseAddrPort(g.address).Addr(), Must(policy.ParseHost(originName))(t))
			g.names.mu.Unlock()
			stick(stuck{g, known})
			g.stop()
			wantNoNewResources(t, known)
			Equal(t, "the number of sockets in use", g.socketsUsed(), 0)
		})
	}
}

// wantNoNewResources gives up before the gateway's own timeouts could clear a leak away.
func wantNoNewResources(t *testing.T, known map[string]string) {
	deadline := time.Now().Add(handshakeTimeout / 2)
	Eventually(t, func() error {
		var left []string
		for name, detail := range resources() {
			if _, ok := known[name]; !ok {
				left = append(left, detail)
			}
		}
		if len(left) == 0 {
			return nil
		}
		err := fmt.Errorf("left after Close:\n%s", strings.Join(left, "\n\n"))
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		return err
	})
}
