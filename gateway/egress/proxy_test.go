package egress

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const proxyPassword = "pw-4Hn8Zr2Kq6Vd"

var proxyPair = base64.StdEncoding.EncodeToString([]byte("operator:" + proxyPassword))

// proxied is a world behind the operator's proxy.
type proxied struct {
	*world
	guest                *guest
	client               client
	atProxy, atTheOrigin journal
}

// newProxied's proxy takes every name for the origin, unless instead answers for it.
func newProxied(t *testing.T, v wire, instead http.HandlerFunc) *proxied {
	p := &proxied{}
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		p.atProxy.add(in.Method + " " + in.RequestURI)
		switch {
		case in.Header.Get("Proxy-Authorization") != "Basic "+proxyPair:
			out.WriteHeader(http.StatusProxyAuthRequired)
		case instead != nil:
			instead(out, in)
		case in.Method == http.MethodConnect:
			p.tunnel(out)
		default:
			forward := httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: p.clientOf(p.listener.Addr().String(), nil, v)}
			forward.ServeHTTP(out, in)
		}
	}))
	t.Cleanup(proxy.Close)
	p.world = newWorld(t, options{proxy: "http://operator:" + proxyPassword + "@" + proxy.Listener.Addr().String()})
	proxy.Start()
	p.serve(v, func(out http.ResponseWriter, in *http.Request) {
		p.atTheOrigin.add(in.Host)
		_ = in.Header.Write(out)
	})
	p.guest = p.newGuest(api.Hosts(p.host(farName), p.host(originName))...)
	p.client = p.guest.client(v)
	return p
}

func (p *proxied) tunnel(out http.ResponseWriter) {
	origin, err := net.Dial("tcp", p.listener.Addr().String())
	if err != nil {
		out.WriteHeader(http.StatusBadGateway)
		return
	}
	defer origin.Close()
	gateway, _, _ := http.NewResponseController(out).Hijack()
	defer gateway.Close()
	_, _ = io.WriteString(gateway, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(gateway, origin) }()
	_, _ = io.Copy(origin, gateway)
}

func (p *proxied) wantNoPassword(got result) {
	p.Helper()
	lacks(p, "what the guest can see", fmt.Sprint(got, p.events(p.guest)), proxyPassword, proxyPair)
}

func TestUnknownNamesGoThroughTheProxyByName(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		p := newProxied(t, v, nil)
		p.guest.alias(farName)
		got := p.client.getFrom(farName, "/a%2Fb?c")
		p.wantStatus("the request", got, http.StatusOK)
		want := "CONNECT " + p.host(farName)
		if v == plainHTTP {
			want = "GET " + p.url(farName, "/a%2Fb?c")
		}
		Equal(t, "what the proxy got", p.atProxy.text(), want)
		Equal(t, "what the origin got", p.atTheOrigin.text(), p.host(farName))
		p.wantNoPassword(got)
	}, plainHTTP, overHTTP1, overHTTP2)
}

func TestDeniedNamesNeverReachTheProxy(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		p := newProxied(t, v, nil)
		p.wantStatus("a denied name", p.client.getFrom("denied.test", "/"), http.StatusForbidden)
		Equal(t, "what the proxy and the resolver got", p.atProxy.text()+p.asked.text(), "")

		// Nor does a connection to the proxy that is still open carry one.
		p.wantStatus("an allowed name", p.client.getFrom(farName, "/"), http.StatusOK)
		Equal(t, "the number of requests to the proxy", len(p.atProxy.take()), 1)
		p.guest.Enforce(p.guest.compile())
		p.wantStatus("a name that is now denied", p.guest.client(v).getFrom(farName, "/"), http.StatusForbidden)
		Equal(t, "what the proxy got", p.atProxy.text(), "")
		Equal(t, "what the origin got", p.atTheOrigin.text(), p.host(farName))
	}, plainHTTP, overHTTP1)
}

func TestPrivateAddressesBypassTheProxy(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		p := newProxied(t, v, nil)
		got := p.client.get("/")
		p.wantStatus("the request", got, http.StatusOK)
		Equal(t, "what the proxy got", p.atProxy.text(), "")
		Equal(t, "what the origin got", p.atTheOrigin.text(), p.host(originName))
		p.wantNoPassword(got)
	}, plainHTTP, overHTTP1)
}

// quoteRequest is an error page that shows the request which failed.
func quoteRequest(status int) http.HandlerFunc {
	return func(out http.ResponseWriter, in *http.Request) {
		out.Header().Set("X-Rejected", in.Header.Get("Proxy-Authorization"))
		out.WriteHeader(status)
		_ = in.Header.Write(out)
	}
}

func TestRefusedTunnelShowsOnlyTheProxysStatus(t *testing.T) {
	p := newProxied(t, overHTTP1, quoteRequest(http.StatusProxyAuthRequired))
	got := p.client.getFrom(farName, "/")
	p.wantStatus("the request", got, http.StatusBadGateway)
	Contains(t, "the refusal", got.body, "proxy answered 407")
	p.wantNoPassword(got)
}
