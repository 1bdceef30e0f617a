package policy

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// The ways that a pattern stands to a path. Unsure is outside an allow and inside a deny.
const inside, unsure, outside = "inside", "unsure", "outside"

var pathCases = []struct{ pattern, path, want string }{
	{"/a", "/a", inside}, {"/a", "/%61", inside}, {"/a", "/ab", outside}, {"/a", "/b/a", outside},
	{"/a", "/A", unsure}, {"/a", "/a/", unsure}, {"/a", "/a/b", unsure}, {"/a/", "/a", unsure}, {"/s", "/%C5%BF", unsure},
	{"/a", "//a", unsure}, {"/a", "/%2561", unsure}, {"/a", "/a;x", unsure}, {"/a", `/a\b`, unsure}, {"/a", "/%2fa", unsure},
	{"/a", "/a%3Fx", unsure}, {"/a", "/a%23x", unsure}, {"/a", "/a%20", unsure}, {"/a", "/b%3Fx", outside},
	{"/a/*", "/a/", inside}, {"/a/*", "/a/b/c", inside}, {"/a/*", "/a", unsure}, {"/a/*", "/ab", outside},
	{"/a/*", "/a/@b%2Fc", inside}, {"/a/*", "/a%2Fb", unsure}, {"/a/*", "/a/b//c;d", inside}, {"/a/*", "/a/100%", inside},
	{"/a/*", "/a/https%3A%2F%2Fb.test%2Fc%3Fd%3D%2520;e", inside}, {"/a/*", "/a/..b/.c/d..", inside},
	{"/a/*", "/a/../b", unsure}, {"/a/*", "/b/../a/c", unsure}, {"/a/*", "/a/./b", unsure}, {"/a/*", "/a/..", unsure},
	{"/a/*", "/a/%2e%2E/b", unsure}, {"/a/*", "/a/%252e%252e/b", unsure}, {"/a/*", "/a/..%2fb", unsure}, {"/a/*", "/a/..%5Cb", unsure},
	{"/a/*", "/a/..;x/b", unsure}, {"/a/*", "/a/..%20/b", unsure}, {"/a/*", "/a/..%3F", unsure}, {"/a/*", "/a/b%00", unsure},
	{"/*", "a", unsure}, {"/*", "", unsure}, {"/*", "/%" + strings.Repeat("25", maxReadings), unsure}, {"/*", "/%2525", inside},
	{"/a%2Fb/*", "/a%2fb/c", inside}, {"/a%2Fb/*", "/a/b/c", unsure}, {"/a%2Fb/*", "/a%2Fc/c", outside},
	{"/a/*/c", "/a/b/c", inside}, {"/a/*/c", "/a//c", unsure}, {"/a/*/c", "/a/c", outside}, {"/ab*ba", "/aba", outside},
	{"/*.js", "/a.js", inside}, {"/*.js", "/a;.js", unsure}, {"/*.js", "/a%3F.js", unsure}, {"/*.js", "/a.json", outside},
	{"/é", "/%C3%A9", inside}, {"/é", "/%C3%89", unsure},
	// Servlet containers drop parameters before they decode, and others never drop them.
	{"/a/b", "/a;%2Fx/b", unsure}, {"/*.js", "/a;%2F.js", unsure}, {"/a/*.env", "/a%2Fb;.env", unsure}, {"/a/*/c", "/a/;/c/d", unsure},
}

func TestPatterns(t *testing.T) {
	for _, c := range pathCases {
		p, request := Must(parsePattern(c.pattern))(t), NewRequest("GET", c.path)
		Equal(t, c.pattern+" admitting "+c.path, p.surelyMatches(request), c.want == inside)
		Equal(t, c.pattern+" catching "+c.path, p.mayMatch(request), c.want != outside)
	}
}

// originReadings are the paths that some real kinds of server would serve.
func originReadings(wire string) (readings []string) {
	decode := func(text string) string {
		if decoded, err := url.PathUnescape(text); err == nil {
			return decoded
		}
		return ""
	}
	bare := func(text string) string { return parameters.ReplaceAllString(text, "") }
	once := decode(wire)
	reparsed, _, _ := strings.Cut(once, "?")
	for _, text := range []string{once, decode(once), decode(bare(wire)), bare(once), decode(reparsed), strings.ReplaceAll(once, `\`, "/")} {
		if text == "" {
			continue
		}
		clean := path.Clean(text)
		if clean != "/" && strings.HasSuffix(text, "/") {
			clean += "/"
		}
		readings = append(readings, text, clean)
	}
	return readings
}

var (
	parameters   = regexp.MustCompile(`;[^/]*`)
	plainPattern = regexp.MustCompile(`^(/[a-zA-Z.*]+)+/?$`)
)

func FuzzPaths(f *testing.F) {
	for _, c := range pathCases {
		f.Add(c.pattern, c.path)
	}
	f.Fuzz(func(t *testing.T, text, wire string) {
		p, err := parsePattern(text)
		if err != nil {
			return
		}
		request := NewRequest("GET", wire)
		admitted, caught := p.surelyMatches(request), p.mayMatch(request)
		if admitted && !caught {
			t.Errorf("%q allows %q, and does not deny it", text, wire)
		}
		if !plainPattern.MatchString(text) {
			return
		}
		expression := strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*")
		exact := regexp.MustCompile("(?s)^" + expression + "$")
		wide := regexp.MustCompile("(?is)^" + strings.TrimSuffix(expression, "/") + "(/.*)?$")
		for _, reading := range originReadings(wire) {
			if admitted && !exact.MatchString(reading) {
				t.Errorf("%q allows %q, which can be read as %q", text, wire, reading)
			}
			if !caught && wide.MatchString(reading) {
				t.Errorf("%q does not deny %q, which can be read as %q", text, wire, reading)
			}
		}
	})
}

func TestAPathTooLongIsNotJudged(t *testing.T) {
	p, longest := Must(parsePattern("/a*"))(t), "/"+strings.Repeat("a", maxPathBytes-1)
	Equal(t, "admitting the longest path", p.surelyMatches(NewRequest("GET", longest)), true)
	Equal(t, "admitting a longer one", p.surelyMatches(NewRequest("GET", longest+"a")), false)
	Equal(t, "catching a longer one", p.mayMatch(NewRequest("GET", "/b"+longest)), true)
}

func TestAListHasALimitOnItsPaths(t *testing.T) {
	full := slices.Repeat(list("a.test"+strings.Repeat(" /a", maxPatterns)), maxListPatterns/maxPatterns)
	Must(Standardise("deny", full))(t)
	_, err := Standardise("deny", append(full, list("b.test /b")...))
	Contains(t, "the error", fmt.Sprint(err), "deny has 1025 paths in all, over the limit of 1024")
}
