package egress

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/vaultinject/scrub"
)

// receive counts the request as allowed, unless its reply is refused.
func (e *exchange) receive(reply *http.Response) error {
	err := e.inspect(reply)
	if err == nil && len(e.credentials) > 0 {
		countDecision(api.VerdictInjected, e.conn.scheme())
	} else if err == nil {
		countDecision(verdictAllowed, e.conn.scheme())
	}
	return err
}

func (e *exchange) inspect(reply *http.Response) error {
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
	e.gathers = e.in.ProtoMajor == 1 && reply.ContentLength > gatherBytes
	if e.scrubber == nil {
		return nil
	}
	if scrub.NeedsLargeWindow(reply) {
		if e.holdsLargeDecoder = e.largeDecoders.take(); !e.holdsLargeDecoder {
			return tooMany(fmt.Sprintf("the origin answered in br or zstd, and the sandbox already has %d such replies being checked for a credential", maxLargeDecoders))
		}
	}
	if e.scrubber.Response(reply) != nil {
		return unreachable("the origin's reply is in an encoding that cannot be checked for the credential")
	}
	return nil
}

func (e *exchange) releaseDecoder() {
	if e.holdsLargeDecoder {
		e.largeDecoders.release()
	}
}

// replyWriter covers what ReverseProxy writes without showing it to ModifyResponse.
type replyWriter struct {
	http.ResponseWriter
	exchange *exchange
	// trailersOnly marks a gRPC reply whose headers must also end its stream, which
	// they do only if nothing flushes them before the handler returns.
	trailersOnly bool
	// begun is set once the final status has been written.
	begun bool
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
	_, w.trailersOnly = header["Grpc-Status"]
	w.begun = status >= http.StatusOK
	w.ResponseWriter.WriteHeader(status)
}

func (w *replyWriter) Write(p []byte) (int, error) {
	if w.trailersOnly = false; w.exchange.gathers {
		w.exchange.conn.guest.out.begin()
	}
	return w.ResponseWriter.Write(p)
}

func (w *replyWriter) FlushError() error {
	if w.trailersOnly {
		return nil
	}
	return errors.Join(http.NewResponseController(w.ResponseWriter).Flush(), w.sendGathered())
}

func (w *replyWriter) sendGathered() error {
	if !w.exchange.gathers {
		return nil
	}
	return w.exchange.conn.guest.out.end()
}

// serve runs the proxy, and then sends what flushPatience has kept waiting.
func (w *replyWriter) serve(proxy http.Handler, in *http.Request) {
	whole := false
	defer func() {
		// Without the start of a reply that broke off, the guest might send its request again.
		if w.begun && !whole && in.Context().Err() == nil {
			_ = w.FlushError()
		}
		_ = w.sendGathered()
	}()
	proxy.ServeHTTP(w, in)
	whole = true
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
