package egress

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/vaultinject"
	"github.com/yurt-sandbox/yurt/vaultinject/scrub"
)

const (
	expectTimeout = time.Second
	// Beyond these, the rest of an unwanted body costs the guest its connection.
	leftoverPatience = time.Second
	maxLeftoverBytes = 256 << 10
)

// reroutingHeaders make a CDN or a framework serve another host, path or method
// than the one that was judged. So does any that starts with one of reroutingPrefixes.
var (
	reroutingHeaders = []string{
		"forwarded", "x-host", "x-original-host", "x-http-host-override", "x-original-url", "x-original-uri", "x-rewrite-url",
		"x-http-method", "x-http-method-override", "x-method-override", "x-envoy-original-dst-host", "x-envoy-original-path",
	}
	reroutingPrefixes = []string{"x-forwarded-", "fastly-"}
	// These are how Fastly's own API is called.
	harmlessHeaders = []string{"fastly-key", "fastly-soft-purge"}
)

// The proxy's log would quote origins.
var discard = log.New(io.Discard, "", 0)

func (e *exchange) forward(out http.ResponseWriter, in *http.Request) {
	// Without this, the reply's first byte would cut off a request that is still being sent.
	_ = http.NewResponseController(out).EnableFullDuplex()
	proxy := httputil.ReverseProxy{
		Rewrite: e.rewrite, Transport: e, ModifyResponse: e.receive, FlushInterval: -1, BufferPool: buffers, ErrorLog: discard,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if in.Context().Err() != nil {
				panic(http.ErrAbortHandler)
			}
			e.refuse(out, asRefusal(err))
		},
	}
	proxy.ServeHTTP(&replyWriter{out, e}, in)
	if in.ProtoMajor == 1 && in.ContentLength != 0 && !e.upgraded {
		e.finishBody(http.NewResponseController(out))
	}
}

// finishBody reads what an origin that answered early has left. If the server did
// that after the handler, as it does in full duplex, it would race with itself.
func (e *exchange) finishBody(control *http.ResponseController) {
	_ = control.Flush()
	_ = control.SetReadDeadline(time.Now().Add(leftoverPatience))
	if _, err := io.CopyN(io.Discard, e.in.Body, maxLeftoverBytes); !errors.Is(err, io.EOF) {
		e.conn.spent.Store(true)
	}
	_ = control.SetReadDeadline(time.Time{})
}

func (e *exchange) rewrite(r *httputil.ProxyRequest) {
	url := r.Out.URL
	url.Scheme, url.Host, url.RawPath, url.RawQuery = e.conn.scheme(), e.target.String(), e.path, r.In.URL.RawQuery
	r.Out.Host = e.authority
	for name := range r.Out.Header {
		// Some servers read an underscore as a hyphen.
		plain := strings.ReplaceAll(strings.ToLower(name), "_", "-")
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(plain, prefix) }
		if slices.Contains(reroutingHeaders, plain) || slices.ContainsFunc(reroutingPrefixes, hasPrefix) && !slices.Contains(harmlessHeaders, plain) {
			delete(r.Out.Header, name)
		}
	}
}

// RoundTrip runs after the headers that the guest's Connection header names have
// been removed, so that cannot remove a credential.
func (e *exchange) RoundTrip(out *http.Request) (*http.Response, error) {
	s, transport := e.sandbox, e.origins
	if len(e.credentials) > 0 || out.URL.Scheme == "http" && s.Network.Proxy() != nil {
		// A request that cannot be sent reads no secret and uses none of its limit.
		p, err := s.findPath(out.Context(), e.target)
		if err != nil {
			return nil, err
		}
		if p.proxied && out.URL.Scheme == "http" {
			// The proxy goes by the request's Host, so that must be the target.
			transport, out.Host = e.proxied, strings.TrimSuffix(e.target.String(), ":80")
		}
	}
	if out.URL.Scheme == "http" && e.in.ProtoMajor == 2 {
		transport = e.cleartextHTTP2
	}
	if len(e.credentials) > 0 {
		if err := e.inject(out); err != nil {
			return nil, err
		}
		out = e.auditWhenConnected(out)
	}
	traces := s.Vault.Traces(e.target)
	if transport == e.proxied && s.Network.Proxy().User != nil {
		// The proxy's error pages may quote the request.
		user := s.Network.Proxy().User
		password, _ := user.Password()
		traces = append(traces, user.Username()+":"+password)
	}
	if len(traces) > 0 {
		e.scrubber = scrub.New(traces)
		scrub.Prepare(out)
	}
	reply, err := transport.RoundTrip(out)
	if refused, ok := errors.AsType[*refusal](context.Cause(out.Context())); ok && err != nil {
		err = refused
	}
	return reply, err
}

func noAuditRoom() *refusal {
	return unavailable("the audit log cannot take another injection until the control plane has collected it")
}

func (e *exchange) inject(out *http.Request) error {
	if !e.sandbox.Audit.HasRoom(e.sandbox.id) {
		return noAuditRoom()
	}
	err := e.sandbox.Vault.Inject(out.Context(), out, e.target, e.request, e.credentials)
	if r, ok := errors.AsType[*vaultinject.Refusal](err); ok {
		return &refusal{status: r.Status, rule: r.Reason, credential: r.Credential, retryAfter: r.RetryAfter}
	}
	return err
}

// auditWhenConnected records the injection after the origin has been verified and
// before a byte of the request is written. If it cannot, nothing is.
func (e *exchange) auditWhenConnected(out *http.Request) *http.Request {
	ctx, fail := context.WithCancelCause(out.Context())
	record := sync.OnceValue(func() (err error) {
		event := e.event
		_, verdict := e.sandbox.rules.Load().route(e.conn.guest.dialled, e.host)
		event.Verdict, event.Rule = api.VerdictInjected, verdict.Rule
		for _, credential := range e.credentials {
			event.Credential = credential.Name
			err = errors.Join(err, e.sandbox.audit(event))
		}
		return err
	})
	return out.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if record() != nil {
			fail(noAuditRoom())
			_ = got.Conn.Close()
		}
	}}))
}

func (e *exchange) receive(reply *http.Response) error {
	if reply.StatusCode == http.StatusProxyAuthRequired && e.sandbox.Network.Proxy() != nil && e.conn.scheme() == "http" {
		return upstream.ProxyError("answered 407")
	}
	if reply.StatusCode == http.StatusSwitchingProtocols {
		if !strings.EqualFold(e.in.Header.Get("Upgrade"), "websocket") {
			return unreachable("the origin switched protocols unasked")
		}
		e.upgraded = true
		e.conn.framing.Stop()
	}
	if e.scrubber != nil && e.scrubber.Response(reply) != nil {
		return unreachable("the origin's reply is in an encoding that cannot be checked for the credential")
	}
	return nil
}

// replyWriter covers what ReverseProxy writes without showing it to ModifyResponse.
type replyWriter struct {
	http.ResponseWriter
	exchange *exchange
}

func (w *replyWriter) WriteHeader(status int) {
	header := w.Header()
	if status < http.StatusOK && w.exchange.scrubber != nil {
		w.exchange.scrubber.Header(header)
	}
	// Present and empty, it stops net/http from guessing one.
	if _, ok := header["Content-Type"]; !ok {
		header["Content-Type"] = nil
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
