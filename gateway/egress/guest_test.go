package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// securedPath and what is under it get the credential.
const securedPath = "/secured"

// guest is a Sandbox, and the client that stands for its VM.
type guest struct {
	*Sandbox
	w           *world
	address     string
	roots       *x509.CertPool
	credentials []hostapi.Credential
	headers     *hostapi.Headers
	stop        func()
}

// newGuest allows the origin, unless it is given other rules.
func (w *world) newGuest(allow ...api.Rule) *guest {
	w.guests++
	ip := net.IPv4(127, 0, 1, byte(w.guests))
	tap := hostapi.Tap{
		TCP:     Must(net.ListenTCP("tcp4", &net.TCPAddr{IP: ip, Port: int(w.port)}))(w),
		UDP:     Must(net.ListenUDP("udp4", &net.UDPAddr{IP: ip}))(w),
		Replies: Must(net.ListenIP("ip4:udp", &net.IPAddr{IP: ip}))(w),
	}
	if allow == nil {
		allow = api.Hosts(w.host(originName))
	}
	g := &guest{w: w, address: tap.TCP.Addr().String(), roots: x509.NewCertPool()}
	g.roots.AppendCertsFromPEM([]byte(w.issuer.RootPEM))
	g.Sandbox = Start(w.services, fmt.Sprint("s", lastID.Add(1)), tap, g.compile(allow...))
	g.UseRoot(w.issuer.RootID)
	if w.services.BytesPerSecond == rate.Inf {
		// Tests lift the bandwidth alone.
		g.work.SetLimit(workPerSecond)
	}
	g.stop = sync.OnceFunc(func() {
		closed := make(chan struct{})
		go func() { g.Close(context.Background()); close(closed) }()
		await(w, "Close to return", closed)
	})
	w.Cleanup(g.stop)
	return g
}

func (g *guest) compile(allow ...api.Rule) *Rules {
	return Must(Compile(hostapi.Egress{Project: "org/project", Allow: allow, Credentials: g.credentials, Headers: g.headers}))(g.w)
}

// withCredential binds the secret to the origin's paths, or to all of them.
func (g *guest) withCredential(paths ...string) *guest {
	w := g.w
	keeper, tenant := vaultinject.NewKeeper(w.vault.Control, w.vault.Mounts), vaultinject.Tenant{Org: 1, Project: 1, Sandbox: g.id}
	set := Must(vaultinject.Check(api.SetCredential{Value: secret, Terms: api.Terms{Bindings: []api.Binding{{Host: w.host(originName), Paths: paths}}}}))(w)
	Check(w, keeper.Put(w.Context(), tenant, api.ScopeSandbox, "key", set))
	g.credentials = []hostapi.Credential{{Name: "key", Scope: string(tenant.Scope(api.ScopeSandbox)), Version: 1, Terms: set.Terms}}
	g.Enforce(g.compile(api.Hosts(w.host(originName))...))
	Check(w, g.Vault.Login(w.Context(), Must(keeper.Grant(w.Context(), tenant))(w)))
	return g
}

func (g *guest) trust(protocols ...string) *tls.Config {
	return &tls.Config{RootCAs: g.roots, ServerName: originName, NextProtos: protocols}
}

func (g *guest) connect() *net.TCPConn {
	conn := Must(net.Dial("tcp", g.address))(g.w)
	_ = conn.SetDeadline(time.Now().Add(Patience))
	g.w.Cleanup(func() { reset(conn) })
	return conn.(*net.TCPConn)
}

func (g *guest) connectTLS(protocols ...string) *tls.Conn {
	conn := tls.Client(g.connect(), g.trust(protocols...))
	Check(g.w, conn.Handshake())
	return conn
}

func (g *guest) socketsUsed() int {
	g.sockets.pool.mu.Lock()
	defer g.sockets.pool.mu.Unlock()
	return g.sockets.used
}

// client sends every request to one address, whatever its URL says.
type client struct {
	*http.Transport
	w *world
}

func (g *guest) client(v wire) client { return g.w.clientOf(g.address, g.roots, v) }

func (w *world) clientOf(address string, roots *x509.CertPool, v wire) client {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
		TLSClientConfig: &tls.Config{RootCAs: roots}, Protocols: v.protocols(), DisableCompression: true,
		// A client that gave up before a wait did would end the very request that it is about.
		MaxIdleConnsPerHost: maxRequests, ExpectContinueTimeout: Patience, ResponseHeaderTimeout: 2 * Patience,
	}
	w.Cleanup(transport.CloseIdleConnections)
	return client{transport, w}
}

func (c client) request(method, path string, body io.Reader) *http.Request {
	return Must(http.NewRequestWithContext(c.w.Context(), method, c.w.url(originName, path), body))(c.w)
}

// result has status 0 if the request failed, and then the error as its body.
type result struct {
	status int
	header http.Header
	body   string
}

func (c client) send(request *http.Request) result {
	reply, err := c.RoundTrip(request)
	if err != nil {
		return result{body: err.Error()}
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return result{body: err.Error()}
	}
	return result{reply.StatusCode, reply.Header, string(body)}
}

func (c client) get(path string) result { return c.getFrom(originName, path) }

func (c client) getFrom(name, path string) result {
	return c.send(Must(http.NewRequestWithContext(c.w.Context(), http.MethodGet, c.w.url(name, path), nil))(c.w))
}

func (w *world) wantStatus(what string, got result, status int) {
	w.Helper()
	if got.status != status {
		w.Fatalf("%s got %d %.300q, want %d", what, got.status, got.body, status)
	}
}
