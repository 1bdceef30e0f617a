package preview

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/duplex"
)

// dialer is a visit.
type dialer interface {
	Dial(context.Context) (duplex.Conn, error)
}

type dialerKey struct{}

func newTransport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return ctx.Value(dialerKey{}).(func() (duplex.Conn, error))()
		},
		MaxIdleConnsPerHost: 16,
		// A kept connection counts as activity, and servers close theirs after as little as 2 s.
		IdleConnTimeout:        1500 * time.Millisecond,
		MaxResponseHeaderBytes: 256 << 10,
		DisableCompression:     true,
	}
}

// unheard takes the proxy's complaints, which a guest could fill the log with.
var unheard = log.New(io.Discard, "", 0)

// relay returns an error only if it has not begun an answer. target names the connections that it may use.
func (s *server) relay(w http.ResponseWriter, r *http.Request, guest dialer, target string, site site) (failure error) {
	ctx := r.Context()
	hungUp := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(hungUp)
		hangUp(w)
	})
	defer func() {
		if !stop() {
			<-hungUp
		}
	}()
	// A server may answer while the body is still coming.
	_ = http.NewResponseController(w).EnableFullDuplex()
	body := &sentBody{}
	body.whole.Store(r.ContentLength == 0)
	closeIfUnsent := func() {
		if !body.whole.Load() || ctx.Err() != nil {
			w.Header().Set("Connection", "close")
		}
	}

	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.User = "http", target, nil
			_, p.Out.URL.RawQuery, _ = cutToken(p.In.URL.RawQuery)
			site.inward(p.Out)
			if p.Out.Body != nil {
				body.ReadCloser, p.Out.Body = p.Out.Body, body
			}
		},
		Transport: finalAnswers{s.transport},
		ModifyResponse: func(response *http.Response) error {
			if err := checkStatus(response); err != nil {
				return err
			}
			site.outward(response.Header)
			// Left unset, net/http would guess one.
			w.Header()["Content-Type"] = nil
			closeIfUnsent()
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			closeIfUnsent()
			if failure = causeOf(ctx, err); api.CodeOf(failure) == "" {
				failure = api.Problemf(api.CodeGuestFault, "no answer came from port %d: its server hung up or does not speak plain HTTP/1, or the sandbox was stopped", site.port)
			}
		},
		FlushInterval: -1,
		ErrorLog:      unheard,
	}
	// Under the request's own context, since the transport's would outlast the visitor.
	dial := func() (duplex.Conn, error) { return guest.Dial(ctx) }
	proxy.ServeHTTP(w, r.WithContext(context.WithValue(ctx, dialerKey{}, dial)))
	return failure
}

func checkStatus(response *http.Response) error {
	if response.StatusCode >= http.StatusOK {
		return nil
	}
	socket, switched := response.Body.(io.ReadWriteCloser)
	if !switched || response.Request.Header.Get("Upgrade") == "" || !strings.EqualFold(response.Header.Get("Upgrade"), "websocket") {
		return errors.New("the status was not asked for")
	}
	// With no CloseWrite, the end of either side ends both, and a guest cannot hold on to a visitor who has left.
	response.Body = struct{ io.ReadWriteCloser }{socket}
	return nil
}

// finalAnswers drops 1xx answers, which the proxy would pass on unchecked and without limit.
type finalAnswers struct{ http.RoundTripper }

func (t finalAnswers) RoundTrip(r *http.Request) (*http.Response, error) {
	httptrace.ContextClientTrace(r.Context()).Got1xxResponse = nil
	return t.RoundTripper.RoundTrip(r)
}

// sentBody knows whether the visitor's connection has come to its next request.
type sentBody struct {
	io.ReadCloser
	whole atomic.Bool
}

func (b *sentBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if errors.Is(err, io.EOF) {
		b.whole.Store(true)
	}
	return n, err
}
