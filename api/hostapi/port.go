package hostapi

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/yurt-sandbox/yurt/api"
)

// PortPattern is the gateway's route to a port inside a guest. After its 101, the
// connection carries that port's bytes.
const PortPattern = "POST /v1/sandboxes/{id}/{generation}/ports/{port}"

// PortBufferBytes bounds each of the kernel's buffers for a port's connection. They
// would grow to megabytes behind a reader that stalls.
const PortBufferBytes = 256 << 10

// PortConn is either end of a port's connection between the control plane and a gateway.
type PortConn struct {
	*tls.Conn
	tcp    tcpConn
	reader io.Reader
}

type tcpConn interface {
	net.Conn
	CloseWrite() error
	SetReadBuffer(bytes int) error
	SetWriteBuffer(bytes int) error
}

func newPortConn(conn *tls.Conn, reader io.Reader) *PortConn {
	tcp := conn.NetConn().(tcpConn)
	_, _ = tcp.SetReadBuffer(PortBufferBytes), tcp.SetWriteBuffer(PortBufferBytes)
	return &PortConn{Conn: conn, tcp: tcp, reader: reader}
}

func (c *PortConn) Read(into []byte) (int, error) { return c.reader.Read(into) }

// CloseWrite is TCP's, since that of TLS fails if the reader is five seconds behind.
func (c *PortConn) CloseWrite() error { return c.tcp.CloseWrite() }

// Close is TCP's too, and never waits.
func (c *PortConn) Close() error { return c.tcp.Close() }

// OpenPort turns a new connection to a gateway into one to a guest's port, or closes it.
func OpenPort(ctx context.Context, gateway *tls.Conn, sandbox Sandbox, port int) (*PortConn, error) {
	reader := bufio.NewReader(gateway)
	conn := newPortConn(gateway, reader)
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var response *http.Response
	_, err := fmt.Fprintf(conn, "POST /v1/sandboxes/%s/%d/ports/%d HTTP/1.1\r\nHost: gateway\r\nContent-Length: 0\r\n\r\n", url.PathEscape(sandbox.ID), sandbox.Generation, port)
	if err == nil {
		response, err = http.ReadResponse(reader, nil)
	}
	if err == nil && response.StatusCode != http.StatusSwitchingProtocols {
		err = api.ReadProblem(response)
	}
	if !stop() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// AcceptPort answers OpenPort, which has sent nothing beyond its request.
func AcceptPort(w http.ResponseWriter) (*PortConn, error) {
	control, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	conn := newPortConn(control.(*tls.Conn), control)
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n"); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}
