package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/internal/policy"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// proxy answers with reply in one write, and then echoes. It connects to nothing.
func proxy(t *testing.T, reply string) (*httptest.Server, <-chan *http.Request) {
	asked := make(chan *http.Request, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		asked <- r
		_, _ = io.WriteString(conn, reply)
		_, _ = io.Copy(conn, conn)
	}))
	t.Cleanup(server.Close)
	return server, asked
}

func origin(t *testing.T) policy.Target {
	return policy.Target{Host: Must(policy.ParseHost("Git.test."))(t), Port: 22}
}

func TestTunnelAuthenticatesAndKeepsTheOriginsBanner(t *testing.T) {
	for _, secure := range []bool{false, true} {
		server, asked := proxy(t, "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nSSH-2.0\r\n")
		var settings Settings
		if secure {
			server.StartTLS()
			settings.Roots = asPEM("CERTIFICATE", server.Certificate().Raw)
		} else {
			server.Start()
		}
		settings.Proxy = strings.Replace(server.URL, "//", "//me:a%2Fb@", 1)
		ctx, cancel := context.WithCancel(t.Context())
		conn := Must(Must(New(settings))(t).Tunnel(ctx, origin(t)))(t)
		// The context bounds the dial, and not the connection.
		cancel()
		request := <-asked
		Equal(t, "the request", request.Method+" "+request.RequestURI, "CONNECT git.test:22")
		Equal(t, "the authorization", request.Header.Get("Proxy-Authorization"), "Basic bWU6YS9i")
		Must(io.WriteString(conn, "hello"))(t)
		Check(t, conn.(interface{ CloseWrite() error }).CloseWrite())
		Equal(t, "what came back", string(Must(io.ReadAll(conn))(t)), "SSH-2.0\r\nhello")
		Check(t, conn.Close())
	}
}

func tunnelError(ctx context.Context, t *testing.T, proxyURL string) error {
	conn, err := Must(New(Settings{Proxy: proxyURL}))(t).Tunnel(ctx, origin(t))
	Equal(t, "the connection", conn, nil)
	return err
}

func TestTunnelFailuresQuoteNothingFromTheProxy(t *testing.T) {
	for reply, want := range map[string]ProxyError{
		"HTTP/1.1 407 hunter2 is wrong\r\n\r\n": "answered 407",
		"HTTP/1.1 302 Found\r\n\r\n":            "answered 302",
		"hunter2\r\n":                           "did not answer",
		"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", maxProxyReplyBytes) + "\r\n\r\n": "did not answer",
	} {
		server, asked := proxy(t, reply)
		server.Start()
		Equal[error](t, "the error", tunnelError(t.Context(), t, server.URL), want)
		Equal(t, "the authorization", (<-asked).Header.Get("Proxy-Authorization"), "")
	}
	Equal[error](t, "the error", tunnelError(t.Context(), t, refusingAddress(t).String()), ProxyError("cannot be reached"))
}

func TestAnUntrustedProxyGetsNoRequest(t *testing.T) {
	server, asked := proxy(t, "HTTP/1.1 200 OK\r\n\r\n")
	server.StartTLS()
	Equal[error](t, "the error", tunnelError(t.Context(), t, server.URL), ProxyError("has a certificate that the gateway does not trust"))
	Equal(t, "the requests", len(asked), 0)
}

func TestTunnelGivesUpOnASilentProxyWhenCancelled(t *testing.T) {
	server, asked := proxy(t, "")
	server.Start()
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-asked; cancel() }()
	Equal[error](t, "the error", tunnelError(ctx, t, server.URL), ProxyError("did not answer"))
}

// refusingAddress holds a port without listening, so that nothing else can take it.
func refusingAddress(t *testing.T) netip.AddrPort {
	fd, loopback := Must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))(t), [4]byte{127, 0, 0, 1}
	t.Cleanup(func() { _ = unix.Close(fd) })
	Check(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}))
	return netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(Must(unix.Getsockname(fd))(t).(*unix.SockaddrInet4).Port))
}

func TestDialTriesEachAddress(t *testing.T) {
	server := httptest.NewServer(nil)
	defer server.Close()
	refusing, listening := refusingAddress(t), netip.MustParseAddrPort(server.Listener.Addr().String())
	conn := Must(Dial(t.Context(), []netip.AddrPort{refusing, listening}))(t)
	defer conn.Close()
	Equal(t, "the address reached", conn.RemoteAddr().String(), listening.String())
	_, err := Dial(t.Context(), []netip.AddrPort{refusing})
	Equal(t, "a refusal", errors.Is(err, syscall.ECONNREFUSED), true)
	_, err = Dial(t.Context(), nil)
	Equal(t, "the error for no addresses", err, ErrNoAddress)
}
