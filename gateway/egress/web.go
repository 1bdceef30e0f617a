package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"log"
	"log/slog"
	"net"
	"net/http"

	"github.com/yurt-sandbox/yurt/internal/policy"
	"github.com/yurt-sandbox/yurt/vaultinject/scrub"
)

const (
	maxStreams = 100
	// The windows bound what waits in memory for a slow origin or a slow guest.
	guestWindowBytes  = 64 << 10
	originWindowBytes = 1 << 20
	// With room for every stream's window, stalled uploads hold up no others.
	guestConnWindowBytes = maxStreams * guestWindowBytes
	maxFrameBytes        = 16 << 10
	maxIdleOrigins       = 64
)

// web is a sandbox's HTTP server, and its connections to origins.
type web struct {
	sandbox       *Sandbox
	server        *http.Server
	arrivals      chan net.Conn
	requests      slots
	streams       slots
	largeDecoders slots
	scrubbers     scrub.Cache
	// cleartextHTTP2 is for gRPC without TLS. proxied is for plain HTTP behind the
	// operator's proxy, since proxies seldom tunnel to port 80.
	origins, cleartextHTTP2, proxied *http.Transport
}

type connKey struct{}

func newWeb(s *Sandbox) *web {
	w := &web{
		sandbox: s, arrivals: make(chan net.Conn),
		requests: make(slots, maxRequests), streams: make(slots, 2*maxRequests), largeDecoders: make(slots, maxLargeDecoders),
	}
	w.server = &http.Server{
		Handler: w, DisableGeneralOptionsHandler: true, Protocols: new(http.Protocols),
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: handshakeTimeout, IdleTimeout: idleTimeout,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: maxFrameBytes,
			MaxReceiveBufferPerStream: guestWindowBytes, MaxReceiveBufferPerConnection: guestConnWindowBytes,
		},
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ErrorLog: log.New(onlyPanics{s.Log}, "", 0),
	}
	// TLS has been taken off by the time that the server sees a connection.
	w.server.Protocols.SetHTTP1(true)
	w.server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = w.server.Serve(listener{w}) }()

	w.origins, w.cleartextHTTP2, w.proxied = w.newTransport(), w.newTransport(), w.newTransport()
	w.origins.Protocols.SetHTTP1(true)
	w.origins.Protocols.SetHTTP2(true)
	w.cleartextHTTP2.Protocols.SetUnencryptedHTTP2(true)
	w.proxied.Protocols.SetHTTP1(true)
	w.proxied.Proxy = http.ProxyURL(s.Network.Proxy())
	w.proxied.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return s.open(&flow{judge: func(*Rules) *refusal { return nil }}, func() (net.Conn, error) { return s.Network.DialProxy(ctx) })
	}
	return w
}

func (w *web) newTransport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			host, port, err := policy.ParseAuthority(address)
			if err != nil {
				return nil, err
			}
			_ = w.sandbox.work.WaitN(w.sandbox.life, dialWork)
			return w.sandbox.dial(ctx, policy.Target{Host: host, Port: port})
		},
		TLSClientConfig: &tls.Config{RootCAs: w.sandbox.Network.Roots()}, TLSHandshakeTimeout: handshakeTimeout,
		Protocols: new(http.Protocols), DisableCompression: true, ExpectContinueTimeout: expectTimeout,
		MaxIdleConns: maxIdleOrigins, MaxIdleConnsPerHost: maxIdleOrigins, IdleConnTimeout: idleTimeout, MaxResponseHeaderBytes: 4 * maxHeaderBytes,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: originWindowBytes, MaxReadFrameSize: maxFrameBytes},
	}
}

// serve returns when the connection has been closed.
func (w *web) serve(conn *webConn) {
	conn.closed = make(chan struct{})
	select {
	case w.arrivals <- conn:
		<-conn.closed
	case <-w.sandbox.life.Done():
	}
	conn.guest.finish()
	conn.unpin()
	// net/http answers some malformed requests itself.
	if problem := conn.framing.Problem(); problem != "" && !conn.toldProblem.Load() {
		w.sandbox.record(describe(conn.scheme(), conn.guest.dialled), denied(problem))
	}
}

// releaseStream waits for the stream to close. One whose last frame the guest leaves
// unread outlives its handler, with its headers and its window of body.
func (w *web) releaseStream(out http.ResponseWriter) {
	closed := out.(http.CloseNotifier).CloseNotify() //nolint:staticcheck // The request's context ends with the handler.
	go func() {
		<-closed
		w.streams.release()
	}()
}

func (w *web) close() {
	_ = w.server.Close()
	for _, transport := range []*http.Transport{w.origins, w.cleartextHTTP2, w.proxied} {
		transport.CloseIdleConnections()
	}
}

type listener struct{ *web }

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.arrivals:
		return conn, nil
	case <-l.sandbox.life.Done():
		return nil, net.ErrClosed
	}
}

func (listener) Close() error { return nil }

func (listener) Addr() net.Addr { return &net.TCPAddr{} }

// onlyPanics drops the rest of net/http's log, which a guest could fill with its own text.
type onlyPanics struct{ log *slog.Logger }

func (p onlyPanics) Write(line []byte) (int, error) {
	if bytes.HasPrefix(line, []byte("http: panic")) || bytes.HasPrefix(line, []byte("http2: panic")) {
		p.log.Error("a request panicked", "trace", string(line))
	}
	return len(line), nil
}
