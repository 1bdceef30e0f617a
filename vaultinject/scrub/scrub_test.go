package scrub

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestEscapedSpellings(t *testing.T) {
	const awkward = `k/+ =<'"~é😀9`
	s := New([]string{awkward})
	for encoder, spelling := range map[string]string{
		"none":               awkward,
		"QueryEscape":        url.QueryEscape(awkward),
		"PathEscape":         url.PathEscape(awkward),
		"EscapedPath":        (&url.URL{Path: awkward}).EscapedPath(),
		"lower-case query":   strings.ToLower(url.QueryEscape(awkward)),
		"lower-case path":    strings.ToLower(url.PathEscape(awkward)),
		"encodeURIComponent": `k%2F%2B%20%3D%3C'%22~%C3%A9%F0%9F%98%809`,
		"Python's quote":     `k/%2B%20%3D%3C%27%22~%C3%A9%F0%9F%98%809`,
		"URLEncoder":         `k%2F%2B+%3D%3C%27%22%7E%C3%A9%F0%9F%98%809`,
		"grpc-message":       `k/+ =<'"~%C3%A9%F0%9F%98%809`,
		"encoding/json":      strings.Trim(string(Must(json.Marshal(awkward))(t)), `"`),
		"JSON.stringify":     `k/+ =<'\"~é😀9`,
		"json.dumps":         `k/+ =<'\"~\u00e9\ud83d\ude009`,
		"json_encode":        `k\/+ =<'\"~\u00e9\ud83d\ude009`,
		"Gson":               `k/+ \u003d\u003c\u0027\"~é😀9`,
		".NET":               `k/\u002B =\u003C\u0027\u0022~\u00E9\uD83D\uDE009`,
		"lower-case .NET":    `k/\u002b =\u003c\u0027\u0022~\u00e9\ud83d\ude009`,
	} {
		Equal(t, encoder, s.Text("("+spelling+")"), "("+strings.Repeat("*", len(spelling))+")")
		clean := "(" + strings.TrimSuffix(spelling, "9") + "8)"
		Equal(t, encoder+"'s twin", s.Text(clean), clean)
	}
}

func TestBase64AtEveryAlignment(t *testing.T) {
	std := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for name, encode := range map[string]func(string) string{
		"standard":    std,
		"URL-safe":    func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) },
		"URL-escaped": func(text string) string { return url.QueryEscape(std(text)) },
		"in PHP JSON": func(text string) string { return strings.ReplaceAll(std(text), "/", `\/`) },
	} {
		// These encode to + and / wherever they start.
		for _, key := range []string{"key???>>>key", "key???>>>key1", "key???>>>key12"} {
			s := New([]string{key})
			for _, before := range []string{"", "u", "u:", "us:"} {
				for _, after := range []string{"", "\n", "more"} {
					encoded := encode(before + key + after)
					got := s.Text(encoded)
					if len(got) != len(encoded) || !strings.Contains(got, strings.Repeat("*", len(key)*8/6-1)) {
						t.Errorf("%s of %q became %q", name, before+key+after, got)
					}
					clean := encode(before + strings.Replace(key, ">", "<", 1) + after)
					Equal(t, name+" twin", s.Text(clean), clean)
				}
			}
		}
	}
}

func TestText(t *testing.T) {
	for _, c := range []struct {
		secrets    []string
		text, want string
	}{
		{nil, "text", "text"},
		{[]string{""}, "text", "text"},
		{[]string{"abcdabcd"}, "(abcdabcdabcd) abcdabc", "(************) abcdabc"},
		{[]string{"one-two", "two-three"}, "one-two-three.", "*************."},
		{[]string{"outer-inner-outer", "inner"}, "outer-inner-other", "outer-*****-other"},
		{[]string{" padded "}, "=padded;", "=******;"},
	} {
		Equal(t, c.text, New(c.secrets).Text(c.text), c.want)
	}
}

func TestHeader(t *testing.T) {
	const token = "ghp_aBcD-eFgH1234"
	h := http.Header{}
	h.Add("Set-Cookie", "a="+twin)
	h.Add("Set-Cookie", "b="+secret)
	h.Add("X-Halves", secret[:9])
	h.Add("X-Halves", secret[9:])
	h.Add("X-"+token, "dropped")
	h.Add("X-"+token[1:], "kept")
	New([]string{secret, token}).Header(h)
	Equal(t, "the header", fmt.Sprint(h), fmt.Sprint(http.Header{
		"Set-Cookie":         {"a=" + twin, "b=" + stars},
		"X-Halves":           {secret[:9], secret[9:]},
		"X-Hp_abcd-Efgh1234": {"kept"},
	}))
	scrubber.Header(nil)
}

func TestPrintingShowsNoSecret(t *testing.T) {
	printed := fmt.Sprintf("%v %+v %#v", scrubber, scrubber, *scrubber)
	Equal(t, "the printed form", scrubber.Text(printed), printed)
}

func TestPrepare(t *testing.T) {
	for _, c := range []struct {
		sent http.Header
		want string
	}{
		{http.Header{}, "identity"},
		{http.Header{"Accept-Encoding": {"gzip, deflate, br, zstd"}}, "gzip, deflate"},
		{http.Header{"Accept-Encoding": {"dcb, GZip ;q=0.5", "*, identity;q=0.1"}}, "gzip ;q=0.5, identity;q=0.1"},
		{http.Header{"Accept-Encoding": {"compress, *"}}, "identity"},
		{http.Header{"Accept-Encoding": {"gzip"}, "Range": {"bytes=5-"}}, "identity"},
	} {
		compressors := []string{"Sec-WebSocket-Extensions", "grpc-accept-encoding", "connect-accept-encoding"}
		for _, name := range compressors {
			c.sent.Set(name, "deflate")
		}
		Prepare(&http.Request{Header: c.sent})
		Equal(t, "Accept-Encoding", strings.Join(c.sent["Accept-Encoding"], "\n"), c.want)
		for _, name := range compressors {
			Equal(t, name, c.sent.Get(name), "")
		}
	}
}
