package egress

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/yurt-sandbox/yurt/internal/policy"
)

func (e *exchange) rewrite(r *httputil.ProxyRequest) {
	url := r.Out.URL
	url.Scheme, url.Host, url.RawPath, url.RawQuery = e.conn.scheme(), e.target.String(), e.path, r.In.URL.RawQuery
	r.Out.Host = e.authority
	maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool { return policy.Reroutes(name) })
	maps.DeleteFunc(r.Out.Trailer, func(name string, _ []string) bool {
		return r.Out.Body == nil || policy.Reroutes(name) || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidTrailerHeader(name)
	})
}

// passTrailers fills the trailers that out still declares. ReverseProxy copies them
// before their values have come.
func (e *exchange) passTrailers(out *http.Request) {
	if len(out.Trailer) == 0 {
		return
	}
	out.Body = &trailedBody{ReadCloser: out.Body, from: e.in.Trailer, to: out.Trailer}
	// HTTP/1 has trailers only with chunks. Saying so also keeps the transport from
	// probing the body in one goroutine while it reads the trailers' names in another.
	out.TransferEncoding = []string{"chunked"}
}

type trailedBody struct {
	io.ReadCloser
	from, to http.Header
}

func (b *trailedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		for name := range b.to {
			b.to[name] = b.from[name]
		}
	}
	return n, err
}

// wirePath is the path as the guest sent it, with only the bytes escaped that must
// be. net/url would undo every escape, %2F included, on meeting one such byte.
func wirePath(in *http.Request) string {
	path := cmp.Or(in.URL.RawPath, in.URL.EscapedPath())
	if path == "" && in.URL.Host != "" {
		return "/"
	}
	var escaped strings.Builder
	for _, b := range []byte(path) {
		if b <= ' ' || b > '~' || strings.IndexByte("\"#<>\\^`{|}", b) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}
