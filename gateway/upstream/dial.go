package upstream

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/yurt-sandbox/yurt/internal/policy"
)

const (
	dialTimeout = 15 * time.Second
	// attemptTimeout gives up on a silent address while there are others to try.
	attemptTimeout     = 2 * time.Second
	maxProxyReplyBytes = 16 << 10
)

// ProxyError is a failure at the operator's proxy, in words that a guest may see.
type ProxyError string

func (e ProxyError) Error() string { return "the operator's proxy " + string(e) }

// Dial connects to the first of addresses that answers. Each must have passed Check.
func Dial(ctx context.Context, addresses []netip.AddrPort) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	err = ErrNoAddress
	for i, address := range addresses {
		var dialer net.Dialer
		if i < len(addresses)-1 {
			dialer.Timeout = attemptTimeout
		}
		attempt, attemptErr := dialer.DialContext(ctx, "tcp", address.String())
		if attemptErr == nil {
			return attempt, nil
		} else if i == 0 {
			err = attemptErr
		}
	}
	return nil, err
}

// Direct reports whether an address is reached without the proxy, as private ones are.
func (n *Network) Direct(address netip.Addr) bool {
	return n.proxy == nil || policy.Classify(address) == policy.Private
}

// DialProxy connects to the proxy itself, short of any TLS.
func (n *Network) DialProxy(ctx context.Context) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", n.proxy.Host)
	if err != nil {
		return nil, ProxyError("cannot be reached")
	}
	return conn, nil
}

// Tunnel has the proxy connect to target. It is given the name, since proxies filter by that.
func (n *Network) Tunnel(ctx context.Context, target policy.Target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := n.DialProxy(ctx)
	if err != nil {
		return nil, err
	}
	if n.proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: n.proxy.Hostname(), RootCAs: n.roots})
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err = n.connect(conn, target.String()); !stop() && err == nil {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (n *Network) connect(conn net.Conn, target string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{"User-Agent": {"yurt"}}}
	if user := n.proxy.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	var reply *http.Response
	err := request.Write(conn)
	if err == nil {
		reply, err = http.ReadResponse(bufio.NewReader(io.LimitReader(byteByByte{conn}, maxProxyReplyBytes)), request)
	}
	switch _, unverified := errors.AsType[*tls.CertificateVerificationError](err); {
	case unverified:
		return ProxyError("has a certificate that the gateway does not trust")
	case err != nil:
		return ProxyError("did not answer")
	case reply.StatusCode/100 != 2:
		return ProxyError(fmt.Sprint("answered ", reply.StatusCode))
	default:
		return nil
	}
}

// byteByByte leaves unread what follows the proxy's reply, such as an SSH banner.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
