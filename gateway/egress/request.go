package egress

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/gateway/sniff"
	"github.com/yurt-sandbox/yurt/internal/policy"
	"github.com/yurt-sandbox/yurt/vaultinject"
	"github.com/yurt-sandbox/yurt/vaultinject/scrub"
)

// streamEndPatience is how long a cancelled HTTP/2 stream gets to end before its
// whole connection is reset.
const streamEndPatience = time.Second

// exchange is one request and its reply.
type exchange struct {
	*web
	conn  *webConn
	in    *http.Request
	event api.AuditEvent

	// host is the request's own word, and target is where it goes. They differ only
	// under an address rule.
	host        policy.Host
	authority   string
	target      policy.Target
	path        string
	request     policy.Request
	credentials []*vaultinject.Credential
	// scrubber is nil unless this target may know a secret.
	scrubber                    *scrub.Scrubber
	upgraded, holdsLargeDecoder bool
	// gathers is set for a long reply that has its connection to itself.
	gathers bool
}

func (w *web) ServeHTTP(out http.ResponseWriter, in *http.Request) {
	conn := in.Context().Value(connKey{}).(*webConn)
	if in.ProtoMajor == 2 {
		// A stream holds its headers while it waits its turn, and while its refusal is unread.
		if !w.streams.take() {
			w.sandbox.refuse(conn.guest, conn.scheme(), conn.guest.dialled, tooMany("the sandbox has too many HTTP/2 streams"))
			panic(http.ErrAbortHandler)
		}
		defer w.releaseStream(out)
	}
	ctx, cancel := conn.untilHangUp(in)
	defer cancel()
	w.charge(ctx, 1)
	conn.asked.Store(true)
	e := &exchange{web: w, conn: conn, in: in, path: wirePath(in), event: describe(conn.scheme(), conn.guest.dialled)}
	e.event.Method, e.event.Path = in.Method, e.path
	if refused := e.read(); refused != nil {
		out.Header().Set("Connection", "close")
		e.refuse(out, refused)
		return
	}
	w.charge(ctx, e.request.Size()/pathBytesPerWork)
	if !w.requests.take() {
		e.refuse(out, tooMany(fmt.Sprintf("the sandbox already has %d requests in progress", maxRequests)))
		return
	}
	defer w.requests.release()

	rules := w.sandbox.rules.Load()
	e.target, _ = rules.route(conn.guest.dialled, e.host)
	if conn.scheme() == "https" {
		e.credentials = rules.credentialsFor(e.target, e.request)
	}
	done := make(chan struct{})
	defer close(done)
	forget, refused := w.sandbox.admit(&flow{judge: e.judge, event: e.event, end: func() { e.end(cancel, done) }})
	if refused != nil {
		e.refuse(out, refused)
		return
	}
	defer forget()
	e.forward(out, in.WithContext(ctx))
}

// charge waits until the sandbox may do the work, or aborts the request.
func (w *web) charge(ctx context.Context, work int) {
	if work > 0 && w.sandbox.work.WaitN(ctx, work) != nil {
		// Returning would answer 200.
		panic(http.ErrAbortHandler)
	}
}

// end spares an HTTP/2 connection's other streams if it can.
func (e *exchange) end(cancel context.CancelFunc, done <-chan struct{}) {
	if e.in.ProtoMajor != 2 {
		e.conn.guest.reset()
	}
	cancel()
	// Until the handler returns, the transport may still write the request.
	select {
	case <-done:
	case <-time.After(streamEndPatience):
		e.conn.guest.reset()
	}
}

func (e *exchange) refuse(out http.ResponseWriter, r *refusal) {
	e.sandbox.record(e.event, r)
	r.write(out)
	if e.in.ProtoMajor == 2 {
		_ = http.NewResponseController(out).Flush()
	}
}

// read finds the one host that the request is for, or refuses it whatever the policy.
func (e *exchange) read() *refusal {
	in, port := e.in, e.conn.guest.dialled.Port
	host, askedPort, err := policy.ParseAuthority(in.Host)
	if in.Host == "" && e.conn.serverName == (policy.Host{}) {
		host, err = e.conn.guest.dialled.Host, nil
	}
	if err == nil {
		e.event.Host = host.String()
	}
	if problem := e.conn.framing.Problem(); problem != "" {
		e.conn.toldProblem.Store(true)
		return denied(problem)
	}
	upgrade := strings.Join(in.Header.Values("Upgrade"), ",")
	switch method := strings.ToUpper(in.Method); {
	case method == http.MethodConnect || method == http.MethodTrace || method == "TRACK":
		return denied(method + " is never forwarded")
	case upgrade != "" && httpguts.HeaderValuesContainsToken(in.Header["Connection"], "Upgrade") && !strings.EqualFold(upgrade, "websocket"):
		return denied("a connection can be upgraded only to WebSocket")
	case err != nil:
		return denied("the request's Host is missing or malformed")
	case slices.ContainsFunc(in.Header["Host"], func(other string) bool { return !sniff.SameAuthority(other, in.Host) }):
		return denied("the request's :authority and its Host header name different hosts")
	case !strings.HasPrefix(e.path, "/") || in.URL.User != nil || in.URL.Scheme != "" && in.URL.Scheme != e.conn.scheme():
		return denied("the request's target must be a path")
	case askedPort != 0 && askedPort != port:
		return denied(fmt.Sprintf("the request is for port %d, and its connection is to port %d", askedPort, port))
	}
	if pinned := e.conn.pin(e.sandbox, host); pinned != host {
		return denied(fmt.Sprintf("the request is for %s, and its connection is for %s", host, pinned))
	}
	e.host, e.request, e.authority = host, policy.NewRequest(in.Method, e.path), policy.Target{Host: host, Port: port}.String()
	if askedPort == 0 {
		e.authority = e.authority[:strings.LastIndexByte(e.authority, ':')]
	}
	return nil
}

func (e *exchange) judge(rules *Rules) *refusal {
	target, verdict := rules.route(e.conn.guest.dialled, e.host)
	if verdict.Action == policy.Deny {
		return denied(verdict.Rule)
	}
	// An origin can serve TLS for one name and HTTP for another, so the two must not part.
	if target != e.target || e.conn.scheme() == "https" && target.Host != e.host {
		return denied(fmt.Sprintf("%s is not allowed by name; connect again", e.host))
	}
	if rule := rules.policy.RefusesRequest(target, e.request); rule != "" {
		return denied(rule)
	}
	current := rules.credentialsFor(target, e.request)
	for _, used := range e.credentials {
		if !slices.ContainsFunc(current, func(c *vaultinject.Credential) bool { return c.Scope == used.Scope && c.Name == used.Name }) {
			return &refusal{status: http.StatusForbidden, rule: "the " + vaultinject.Describe(used.Name) + " no longer applies", credential: used.Name}
		}
	}
	return nil
}
