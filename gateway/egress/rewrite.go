package egress

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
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

func reroutes(name string) bool {
	// Some servers read an underscore as a hyphen.
	plain := strings.ReplaceAll(strings.ToLower(name), "_", "-")
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(plain, prefix) }
	return slices.Contains(reroutingHeaders, plain) || slices.ContainsFunc(reroutingPrefixes, hasPrefix) && !slices.Contains(harmlessHeaders, plain)
}

func (e *exchange) rewrite(r *httputil.ProxyRequest) {
	url := r.Out.URL
	url.Scheme, url.Host, url.RawPath, url.RawQuery = e.conn.scheme(), e.target.String(), e.path, r.In.URL.RawQuery
	r.Out.Host = e.authority
	maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool { return reroutes(name) })
	maps.DeleteFunc(r.Out.Trailer, func(name string, _ []string) bool {
		return r.Out.Body == nil || reroutes(name) || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidTrailerHeader(name)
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
