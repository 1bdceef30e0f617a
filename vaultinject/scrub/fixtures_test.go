package scrub

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	secret = "sk-Live/9f+Qz=7Tw0aB3xY"
	// The twin differs in its last byte, so it is held for as long as can be.
	twin = "sk-Live/9f+Qz=7Tw0aB3x!"
)

var (
	stars    = strings.Repeat("*", len(secret))
	scrubber = New([]string{secret})
	// What the guest sees of each.
	twins = map[string]string{secret: stars, twin: twin}
)

// maskByBruteForce is the reference for every streaming path.
func maskByBruteForce(needles []string, text string) string {
	out := []byte(text)
	for _, needle := range needles {
		for i := range len(text) {
			if strings.HasPrefix(text[i:], needle) {
				copy(out[i:], strings.Repeat("*", len(needle)))
			}
		}
	}
	return string(out)
}

// reply returns a scrubbed 200 with the fields given as name, value, name, ...
func reply(t testing.TB, content io.Reader, fields ...string) *http.Response {
	t.Helper()
	r := rawReply(content, fields...)
	Check(t, scrubber.Response(r))
	t.Cleanup(func() { r.Body.Close() })
	return r
}

func rawReply(content io.Reader, fields ...string) *http.Response {
	r := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1, Body: io.NopCloser(content)}
	if closer, ok := content.(io.ReadCloser); ok {
		r.Body = closer
	}
	for i := 0; i < len(fields); i += 2 {
		r.Header.Add(fields[i], fields[i+1])
	}
	return r
}

func readAll(t testing.TB, r io.Reader) string {
	t.Helper()
	return string(Must(io.ReadAll(r))(t))
}

func wantNext(t testing.TB, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	Must(io.ReadFull(r, got))(t)
	Equal(t, "the next part", string(got), want)
}

// filterInChunks passes a whole stream through f, size bytes at a time.
func filterInChunks(f filter, stream []byte, size int) (out []byte, err error) {
	for ; len(stream) > 0; stream = stream[min(size, len(stream)):] {
		if out, err = f.write(out, stream[:min(size, len(stream))]); err != nil {
			return out, err
		}
	}
	return f.end(out)
}

// eachProtocol runs test with HTTP/1.1, then HTTP/2, on both sides of the proxy.
func eachProtocol(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

// proxyTo puts a scrubbing ReverseProxy before an origin.
func proxyTo(t *testing.T, http2 bool, handler http.HandlerFunc) *httptest.Server {
	origin := serve(t, http2, handler)
	target := Must(url.Parse(origin.URL))(t)
	proxy := serve(t, http2, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			Prepare(r.Out)
		},
		Transport:      origin.Client().Transport,
		ModifyResponse: scrubber.Response,
		ErrorLog:       log.New(io.Discard, "", 0),
	})
	proxy.Client().Timeout = Patience
	proxy.Client().Transport.(*http.Transport).DisableCompression = true
	return proxy
}

func serve(t *testing.T, http2 bool, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = http2
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func get(t *testing.T, proxy *httptest.Server) *http.Response {
	t.Helper()
	r := Must(proxy.Client().Get(proxy.URL))(t)
	t.Cleanup(func() { r.Body.Close() })
	return r
}
