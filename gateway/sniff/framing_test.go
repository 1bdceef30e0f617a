package sniff

import (
	"bufio"
	"io"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	post     = "POST / HTTP/1.1\r\nHost: a.test\r\n"
	chunked  = post + "Transfer-Encoding: chunked\r\n\r\n"
	twoHosts = "GET / HTTP/1.1\r\nHost: a\r\nhOST: b\r\n\r\n"
)

// streams maps whole requests to a part of their problem, or to "".
var streams = map[string]string{
	post + "\r\n": "", "GET / HTTP/1.0\n\n": "", post + "Content-Length: 1\r\n\r\nx\r\n": "",
	twoHosts: "two Host", post + "\r\n" + twoHosts: "two Host",
	// A body is not read as a request.
	post + "Content-Length: 36\r\n\r\n" + twoHosts:              "",
	chunked + "24;x=y\r\n" + twoHosts + "\r\n0\r\nA: b\r\n\r\n": "",

	chunked + "0\r\n\r\n": "", chunked + "+1\r\n": "chunk's size", chunked + "ffffffffffffffff\r\n": "chunk's size",
	post + "Content-Length: 0\r\nContent-Length: 0\r\n\r\n":                   "ambiguous",
	post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": "ambiguous",
	"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n":                   "ambiguous",
	post + "Content-Length: +0\r\n\r\n":                                       "not a number",
	post + "Content-Length : 0\r\n\r\n":                                       "space in its name",
	post + "A: b\r\n c\r\n\r\n":                                               "folded",

	"GET http://A.test.:80/x HTTP/1.1\r\nHost: a.test\r\n\r\n":       "",
	"GET http://a.test?x HTTP/1.1\r\nHost: a.test\r\n\r\n":           "",
	"GET /?to=http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n":       "",
	"GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n":            "different hosts",
	"GET http://a.test:81/ HTTP/1.1\r\nHost: a.test:80\r\n\r\n":      "different hosts",
	"GET http://a.test@b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n":     "different hosts",
	"GET http://[2001:db8::1] HTTP/1.1\r\nHost: [2001:DB8::1]\n\r\n": "",
}

func scan(stream string, size int) *Framing {
	f := new(Framing)
	for piece := range slices.Chunk([]byte(stream), size) {
		f.Scan(piece)
	}
	return f
}

func TestFraming(t *testing.T) {
	for stream, want := range streams {
		for _, size := range []int{1, 5, 4096} {
			if problem := scan(stream, size).Problem(); want != "" {
				Contains(t, "the problem of "+stream, problem, want)
			} else {
				Equal(t, "the problem of "+stream, problem, "")
				Contains(t, "the problem after "+stream, scan(stream+twoHosts, size).Problem(), "two Host")
			}
		}
	}
}

func TestFramingBoundsLinesAndNotBodies(t *testing.T) {
	Equal(t, "the longest line's problem", scan(strings.Repeat("a", maxLineBytes), 4096).Problem(), "")
	Contains(t, "the problem", scan(strings.Repeat("a", maxLineBytes+1), 4096).Problem(), "too long")
	Equal(t, "a body's problem", scan(post+"Content-Length: 9999999999\r\n\r\n"+strings.Repeat("a", 2*maxLineBytes), 4096).Problem(), "")
}

func TestFramingIgnoresOtherProtocols(t *testing.T) {
	Equal(t, "HTTP/2's problem", scan("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"+twoHosts, 1).Problem(), "")
	f := scan(post+"\r\n", 1)
	f.Stop()
	f.Scan([]byte(twoHosts))
	Equal(t, "the problem after an upgrade", f.Problem(), "")
}

// FuzzFraming checks that Framing ends each request where net/http does, and that
// it passes none in which net/http overlooks a header.
func FuzzFraming(f *testing.F) {
	for stream := range streams {
		f.Add(stream+post+"\r\n", uint8(2))
	}
	f.Fuzz(func(t *testing.T, stream string, size uint8) {
		Equal(t, "the problem in pieces", scan(stream, int(size)+1).Problem(), scan(stream, len(stream)+1).Problem())
		source, framing := strings.NewReader(stream), new(Framing)
		reader := bufio.NewReader(source)
		for start := 0; ; {
			request, err := http.ReadRequest(reader)
			// The gateway refuses these two methods, and closes the connection.
			if err != nil || request.Method == "PRI" || request.Method == http.MethodConnect {
				return
			}
			if _, err := io.Copy(io.Discard, request.Body); err != nil {
				return
			}
			end := len(stream) - source.Len() - reader.Buffered()
			for piece := range slices.Chunk([]byte(stream[start:end-1]), int(size)+1) {
				framing.Scan(piece)
			}
			between := func() bool { return framing.state == atRequestLine && framing.skip == 0 && len(framing.line) == 0 }
			early := between()
			if framing.Scan([]byte{stream[end-1]}); framing.Problem() != "" {
				return
			}
			if early || !between() {
				t.Fatalf("net/http ends a request after %q, and Framing does not", stream[:end])
			}
			checkUnambiguous(t, request, stream[start:end])
			start = end
		}
	})
}

func checkUnambiguous(t *testing.T, request *http.Request, raw string) {
	reader := textproto.NewReader(bufio.NewReader(strings.NewReader(raw)))
	Must(reader.ReadLine())(t)
	header := Must(reader.ReadMIMEHeader())(t)
	codings := len(header["Transfer-Encoding"])
	if len(header["Content-Length"])+codings > 1 || codings != len(request.TransferEncoding) {
		t.Errorf("the length of %q is ambiguous", raw)
	}
	for _, host := range header["Host"] {
		if host != request.Host && !SameAuthority(host, request.Host) {
			t.Errorf("%q is for both %q and %q", raw, host, request.Host)
		}
	}
}
