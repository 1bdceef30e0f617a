package testnet

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Every origin address serves HTTP on 80 and 8080, HTTPS on 443 and 8443, and these.
const (
	// BannerPort speaks first and then echoes lines. EchoPort only echoes.
	BannerPort = "22"
	EchoPort   = "5432"
	Banner     = "SSH-2.0-test\n"
	// UDPPort echoes datagrams, and so does 443.
	UDPPort = "5000"
	// LoadPort serves HTTPS for benchmarks: only HTTP/1.1, and no arrival is kept.
	LoadPort = "9443"
)

// Arrival is a request, a line of raw TCP or a datagram.
type Arrival struct {
	// At is the address that it reached, without the port.
	At string
	// Request is nil unless it was HTTP. Its body has been used.
	Request *http.Request
	// Text is the line or the datagram, or the request's host and target.
	Text string
}

// Origins answers each request with "hello from HOST", unless told otherwise.
type Origins struct {
	// Root is the PEM that their certificates are under.
	Root []byte

	authority authority

	mu       sync.Mutex
	handlers map[string]http.Handler
	arrivals []Arrival
}

func startOrigins() (*Origins, error) {
	authority, root, err := newAuthority()
	if err != nil {
		return nil, err
	}
	o := &Origins{Root: root, authority: authority, handlers: map[string]http.Handler{}}
	newServer := func() *http.Server {
		server := &http.Server{Handler: o, TLSConfig: &tls.Config{GetCertificate: authority.certify}, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetHTTP2(true)
		server.Protocols.SetUnencryptedHTTP2(true)
		return server
	}
	plain := func(l net.Listener) { _ = newServer().Serve(l) }
	secure := func(l net.Listener) { _ = newServer().ServeTLS(l, "", "") }
	unrecorded := func(l net.Listener) {
		server := newServer()
		server.Handler = http.HandlerFunc(o.answer)
		server.Protocols.SetHTTP2(false)
		server.Protocols.SetUnencryptedHTTP2(false)
		_ = server.ServeTLS(l, "", "")
	}
	var errs []error
	for port, serve := range map[string]func(net.Listener){
		"80": plain, "8080": plain, "443": secure, "8443": secure, LoadPort: unrecorded, BannerPort: o.echoLines(Banner), EchoPort: o.echoLines(""),
	} {
		listener, err := net.Listen("tcp", ":"+port)
		if errs = append(errs, err); err == nil {
			go serve(listener)
		}
	}
	for _, address := range []string{Public + ":" + UDPPort, Public + ":443", Public2 + ":" + UDPPort, Private + ":" + UDPPort, Public + ":53"} {
		socket, err := net.ListenPacket("udp", address)
		if errs = append(errs, err); err == nil {
			go o.echoDatagrams(socket)
		}
	}
	return o, errors.Join(errs...)
}

// Serve sets the handler of a host name.
func (o *Origins) Serve(host string, handler http.Handler) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.handlers[host] = handler
}

// Got lists the arrivals whose Text contains part, oldest first.
func (o *Origins) Got(part string) []Arrival {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.arrivals), func(a Arrival) bool { return !strings.Contains(a.Text, part) })
}

func (o *Origins) note(local net.Addr, request *http.Request, text string) {
	at, _, _ := net.SplitHostPort(local.String())
	o.mu.Lock()
	defer o.mu.Unlock()
	o.arrivals = append(o.arrivals, Arrival{at, request, text})
}

func (o *Origins) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.note(r.Context().Value(http.LocalAddrContextKey).(net.Addr), r.Clone(r.Context()), r.Host+r.RequestURI)
	o.answer(w, r)
}

func (o *Origins) answer(w http.ResponseWriter, r *http.Request) {
	host, _, _ := strings.Cut(r.Host, ":")
	o.mu.Lock()
	handler := o.handlers[host]
	o.mu.Unlock()
	if handler != nil {
		handler.ServeHTTP(w, r)
		return
	}
	fmt.Fprintln(w, "hello from", host)
}

func (o *Origins) echoLines(banner string) func(net.Listener) {
	return func(listener net.Listener) {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, banner)
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					o.note(conn.LocalAddr(), nil, lines.Text())
					fmt.Fprintln(conn, lines.Text())
				}
			}()
		}
	}
}

func (o *Origins) echoDatagrams(socket net.PacketConn) {
	buffer := make([]byte, 64<<10)
	for n, from, err := socket.ReadFrom(buffer); err == nil; n, from, err = socket.ReadFrom(buffer) {
		o.note(socket.LocalAddr(), nil, string(buffer[:n]))
		_, _ = socket.WriteTo(buffer[:n], from)
	}
}
