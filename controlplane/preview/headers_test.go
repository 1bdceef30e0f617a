package preview

import (
	"bufio"
	"net/http"
	"net/textproto"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const origin = "https://80-id.p.test"

// parse and show write headers as lines joined by " | ".
func parse(t *testing.T, lines string) http.Header {
	text := strings.ReplaceAll(lines, " | ", "\n") + "\n\n"
	return http.Header(Must(textproto.NewReader(bufio.NewReader(strings.NewReader(text))).ReadMIMEHeader())(t))
}

func show(header http.Header) string {
	var text strings.Builder
	_ = header.Write(&text)
	return strings.ReplaceAll(strings.TrimSpace(text.String()), "\r\n", " | ")
}

func TestWhoseRequestsTheCookieCountsFor(t *testing.T) {
	for _, test := range []struct {
		method, headers string
		counts          bool
	}{
		{"POST", "", true},
		{"POST", "Sec-Fetch-Site: same-origin | Origin: null", true},
		{"GET", "Sec-Fetch-Site: none", true},
		{"GET", "Sec-Fetch-Site: cross-site | Sec-Fetch-Mode: navigate | Sec-Fetch-Dest: iframe", true},
		{"GET", "Sec-Fetch-Site: cross-site | Sec-Fetch-Mode: navigate | Sec-Fetch-Dest: object", false},
		{"POST", "Sec-Fetch-Site: same-site | Sec-Fetch-Mode: navigate | Sec-Fetch-Dest: document", false},
		{"GET", "Sec-Fetch-Site: same-site | Sec-Fetch-Mode: no-cors | Sec-Fetch-Dest: script", false},
		{"GET", "Sec-Fetch-Site: same-site | Sec-Fetch-Mode: cors | Sec-Fetch-Dest: empty", false},
		{"GET", "Origin: " + origin, true},
		{"GET", "Origin: " + origin + ".other.test", false},
		{"GET", "Origin: null", false},
	} {
		r := Must(http.NewRequest(test.method, origin, nil))(t)
		r.Header = parse(t, test.headers)
		r.Header.Set("Cookie", "x__Host-yurt=tossed; __Host-yurt=good")
		want := map[bool]credentials{true: {token: "good"}, false: {forged: true}}[test.counts]
		Equal(t, test.method+" "+test.headers, credentialsOf(r, origin), want)
	}
}

func TestWhatAGuestIsSent(t *testing.T) {
	key := "yurt_" + strings.Repeat("0", 48)
	for _, test := range []struct {
		keepHost       bool
		sent, received string
	}{
		{false, "Origin: " + origin + " | Referer: " + origin + "/a", "Host: localhost:80 | Origin: http://localhost:80 | Referer: http://localhost:80/a"},
		{false, "Origin: " + origin + ".other.test | X-Forwarded-Port: 443", "Host: localhost:80 | Origin: " + origin + ".other.test"},
		{true, "Origin: " + origin, "Host: 80-id.p.test | Origin: " + origin + " | X-Forwarded-Host: 80-id.p.test | X-Forwarded-Proto: https"},
		{false, "Authorization: Bearer yurt_of_the_app", "Authorization: Bearer yurt_of_the_app | Host: localhost:80"},
		{false, "Authorization: Bearer " + key + " | X-Yurt-Token: a | Cookie: __Host-yurt=a | Cookie: key=" + key + "; b=1", "Cookie: b=1 | Host: localhost:80"},
		{false, "Connection: Upgrade | Upgrade: h2c", "Host: localhost:80"},
	} {
		r := &http.Request{Header: parse(t, test.sent)}
		site{origin: origin, port: 80, settings: api.ExposePort{KeepHost: test.keepHost}}.inward(r)
		r.Header.Set("Host", r.Host)
		Equal(t, test.sent, show(r.Header), test.received)
	}
}

func TestWhatAGuestMayAnswer(t *testing.T) {
	public, framed := api.ExposePort{Public: true}, api.ExposePort{Public: true, FrameAncestors: []string{"https://app.test"}}
	for _, test := range []struct {
		settings       api.ExposePort
		sent, received string
	}{
		{public, "Set-Cookie: domain=1;DOMAIN = p.test; Secure; Domain=test", "Set-Cookie: domain=1; Secure"},
		{public, "Set-Cookie: =__host-YURT=1 | Set-Cookie: __Host-app=1", "Set-Cookie: __Host-app=1"},
		{public, `Clear-Site-Data: "*" | Alt-Svc: h2="a.test:1" | NEL: {} | X-Accel-Redirect: /api | X-Yurt-Problem: internal`, ""},
		{public, "Location: http://localhost/a?b#c", "Location: " + origin + "/a?b#c"},
		{public, "Location: http://localhost:81/a", "Location: http://localhost:81/a"},
		{public, "Cache-Control: public, max-age=5 | X-Frame-Options: DENY", "Cache-Control: public, max-age=5 | X-Frame-Options: DENY"},
		{api.ExposePort{}, "Cache-Control: public, max-age=5, s-maxage=9", "Cache-Control: private, max-age=5"},
		{framed, "X-Frame-Options: DENY | Content-Security-Policy: frame-ancestors 'none'; img-src *",
			"Content-Security-Policy: frame-ancestors 'self' https://app.test | Content-Security-Policy: img-src *"},
	} {
		header := parse(t, test.sent)
		site{origin: origin, port: 80, settings: test.settings}.outward(header)
		Equal(t, "the referrer policy", header.Get("Referrer-Policy"), "same-origin")
		header.Del("Referrer-Policy")
		Equal(t, test.sent, show(header), test.received)
	}
}
