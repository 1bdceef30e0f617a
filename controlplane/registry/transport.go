package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

const silenceTimeout = time.Minute

var blobPath = regexp.MustCompile(`/blobs/sha\d+:[0-9a-f]+$`)

var errUnreachable = errors.New("no answer")

// guardedTransport serves every request of a pull, so redirects and token services are checked too.
type guardedTransport struct{ *http.Transport }

func (p Puller) transport() guardedTransport {
	return guardedTransport{&http.Transport{
		DialContext: p.dial, TLSClientConfig: &tls.Config{RootCAs: p.Network.Roots()},
		TLSHandshakeTimeout: 15 * time.Second, ResponseHeaderTimeout: 30 * time.Second, DisableCompression: true, MaxResponseHeaderBytes: 256 << 10,
	}}
}

func (t guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	first := request
	for first.Response != nil {
		first = first.Response.Request
	}
	if !blobPath.MatchString(first.URL.Path) || response.StatusCode >= http.StatusMultipleChoices {
		// The library reads all else into memory.
		response.Body = http.MaxBytesReader(nil, response.Body, maxDocumentBytes)
	}
	return response, nil
}

func (p Puller) dial(ctx context.Context, _, address string) (conn net.Conn, err error) {
	host, port, err := policy.ParseAuthority(address)
	if err != nil {
		return nil, err
	}
	addresses := []netip.Addr{host.Address()}
	if !addresses[0].IsValid() {
		addresses, _, err = p.Network.Resolve(ctx, host.Name())
	}
	var checked []netip.AddrPort
	for _, each := range addresses {
		to := netip.AddrPortFrom(each, port)
		if err := p.Network.Check(upstream.Caller{Project: p.Project, Named: true}, to); err != nil {
			return nil, api.Problemf(api.CodeImageUnavailable, "the registry at %s cannot be used: %v", address, err)
		}
		checked = append(checked, to)
	}
	switch {
	case p.Network.Proxy() != nil && (len(checked) == 0 || !p.Network.Direct(checked[0].Addr())):
		conn, err = p.Network.Tunnel(ctx, policy.Target{Host: host, Port: port})
	case err != nil:
		return nil, fmt.Errorf("%s: %w", host, err)
	default:
		conn, err = upstream.Dial(ctx, checked)
	}
	if err != nil {
		return nil, fmt.Errorf("%w from %s", errUnreachable, address)
	}
	return steadyConn{conn}, nil
}

// steadyConn gives up on a registry that falls silent, however large the layer.
type steadyConn struct{ net.Conn }

func (c steadyConn) Read(into []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(silenceTimeout))
	n, err := c.Conn.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: the connection broke or fell silent", errUnreachable)
	}
	return n, err
}
