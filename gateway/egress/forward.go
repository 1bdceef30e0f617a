package egress

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/policy"
	"github.com/yurt-sandbox/yurt/vaultinject"
	"github.com/yurt-sandbox/yurt/vaultinject/scrub"
)

const (
	expectTimeout = time.Second
	// flushPatience lets a short reply leave in one write with its headers. ReverseProxy
	// applies it only where the length is known, so streams never wait.
	flushPatience = time.Millisecond
	// Beyond these, the rest of an unwanted body costs the guest its connection.
	leftoverPatience = time.Second
	maxLeftoverBytes = 256 << 10
)

// The proxy's log would quote origins.
var discard = log.New(io.Discard, "", 0)

func (e *exchange) forward(out http.ResponseWriter, in *http.Request) {
	// Without this, the reply's first byte would cut off a request that is still being sent.
	_ = http.NewResponseController(out).EnableFullDuplex()
	proxy := httputil.ReverseProxy{
		Rewrite: e.rewrite, Transport: e, ModifyResponse: e.receive, FlushInterval: flushPatience, BufferPool: buffers, ErrorLog: discard,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if in.Context().Err() != nil {
				panic(http.ErrAbortHandler)
			}
			e.refuse(out, asRefusal(err))
		},
	}
	defer e.releaseDecoder()
	(&replyWriter{ResponseWriter: out, exchange: e}).serve(&proxy, in)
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

// RoundTrip runs after the headers that the guest's Connection header names have
// been removed, so that cannot remove a credential.
func (e *exchange) RoundTrip(out *http.Request) (*http.Response, error) {
	s, transport := e.sandbox, e.origins
	if len(e.credentials) > 0 {
		if err := e.checkPath(out.Context()); err != nil {
			return nil, err
		}
	} else if out.URL.Scheme == "http" && s.Network.Proxy() != nil {
		p, err := s.findPath(out.Context(), e.target)
		if err != nil {
			return nil, err
		}
		if p.proxied {
			// The proxy goes by the request's Host, so that must be the target.
			transport, out.Host = e.proxied, strings.TrimSuffix(e.target.String(), ":80")
		}
	}
	if out.URL.Scheme == "http" && e.in.ProtoMajor == 2 {
		transport = e.cleartextHTTP2
	}
	s.Vault.Learn(out.Context(), e.target.Host, s.rules.Load().credentials)
	if scrub.CompressesMessages(out) && (len(e.credentials) > 0 || len(s.Vault.Traces(e.target)) > 0) {
		return nil, denied("a compressed gRPC or Connect call gets a compressed reply, which cannot be checked for this host's credential; turn off the client's compression")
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
		e.scrubber = e.scrubbers.For(traces)
		scrub.Prepare(out)
	}
	e.passTrailers(out)
	reply, err := transport.RoundTrip(e.meterWhenConnected(out))
	if refused, ok := errors.AsType[*refusal](context.Cause(out.Context())); ok && err != nil {
		err = refused
	}
	return reply, err
}

// meterWhenConnected makes the guest's connection count once a request on it has reached
// the origin. The reply would be too late, since an upload need not get one.
func (e *exchange) meterWhenConnected(out *http.Request) *http.Request {
	line := e.conn.guest.line
	if line.Reached() {
		return out
	}
	return out.WithContext(httptrace.WithClientTrace(out.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		line.Reach(e.conn.scheme(), e.target.Host.String(), int(e.target.Port))
	}}))
}

// foundPath says that a connection's target could be reached under some rules.
type foundPath struct {
	rules  *Rules
	target policy.Target
	at     time.Time
}

// checkPath sees that a request which cannot be sent reads no secret and uses none of
// its limit. It guards no dial, since each checks for itself, so a recent answer will do.
func (e *exchange) checkPath(ctx context.Context) error {
	rules := e.sandbox.rules.Load()
	if last := e.conn.path.Load(); last != nil && last.rules == rules && last.target == e.target && time.Since(last.at) < minLookupTTL {
		return nil
	}
	_, err := e.sandbox.findPath(ctx, e.target)
	if err == nil {
		e.conn.path.Store(&foundPath{rules, e.target, time.Now()})
	}
	return err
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
