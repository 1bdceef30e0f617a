package preview

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

// site translates between a port as browsers see it and as its server does.
type site struct {
	origin   string
	port     int
	settings api.ExposePort
	// host, if set, is the one to show the server.
	host string
	// routed is set if the request came to the API's own origin.
	routed bool
}

// inward readies a request for the guest. Development servers refuse a Host that they do
// not know, and an Origin that differs from it or from X-Forwarded-Host. So a request
// either looks wholly local or names the real host throughout.
func (s site) inward(r *http.Request) {
	if withhold(r.Header); s.routed {
		r.Header.Del("Cookie")
	}
	deleteByPrefix(r.Header, "X-Forwarded-")
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		// Another protocol, such as h2c, would carry requests that are not seen here.
		r.Header.Del("Upgrade")
		r.Header.Del("Connection")
	}
	scheme, host, _ := strings.Cut(s.origin, "://")
	if s.settings.KeepHost {
		r.Host = cmp.Or(s.host, host)
		r.Header.Set("X-Forwarded-Host", host)
		r.Header.Set("X-Forwarded-Proto", scheme)
		return
	}
	r.Host = "localhost:" + strconv.Itoa(s.port)
	for _, name := range []string{"Origin", "Referer"} {
		if rest, ours := strings.CutPrefix(r.Header.Get(name), s.origin); ours && (rest == "" || rest[0] == '/') {
			r.Header.Set(name, "http://"+r.Host+rest)
		}
	}
}

// outward readies a guest's answer, which must have no effect beyond its own origin.
func (s site) outward(header http.Header) {
	if s.routed {
		makeInert(header)
		return
	}
	// These reach sibling hosts, or have the browser send later requests or their URLs elsewhere.
	for _, name := range []string{"Clear-Site-Data", "Alt-Svc", "Nel"} {
		header.Del(name)
	}
	// These give orders to a proxy or a cache in front, or pass for Yurt's own.
	deleteByPrefix(header, "X-Accel-", "X-Sendfile", "Surrogate-Control", "Cdn-Cache-Control", "X-Yurt-")

	cookies := header.Values("Set-Cookie")
	header.Del("Set-Cookie")
	for _, cookie := range cookies {
		if !strings.Contains(strings.ToLower(cookie), strings.ToLower(cookieName)) {
			header.Add("Set-Cookie", hostOnly(cookie))
		}
	}
	if target, err := url.Parse(header.Get("Location")); err == nil && s.isLocal(target) {
		target.Scheme, target.Host, _ = strings.Cut(s.origin, "://")
		header.Set("Location", target.String())
	}
	if header.Get("Referrer-Policy") == "" {
		// A public port's host name is all that guards it.
		header.Set("Referrer-Policy", "same-origin")
	}
	if !s.settings.Public {
		keepFromSharedCaches(header)
	}
	if len(s.settings.FrameAncestors) > 0 {
		replaceFrameAncestors(header, s.settings.FrameAncestors)
	}
}

func (s site) isLocal(target *url.URL) bool {
	port := target.Port()
	if port == "" && target.Scheme == "http" {
		port = "80"
	}
	return port == strconv.Itoa(s.port) && slices.Contains([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, target.Hostname())
}

// hostOnly drops a cookie's Domain, by which it would reach other sandboxes' pages.
func hostOnly(cookie string) string {
	parts := strings.Split(cookie, ";")
	attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool { return named(attribute, "domain") })
	return strings.Join(parts[:1+len(attributes)], ";")
}

func keepFromSharedCaches(header http.Header) {
	directives := slices.DeleteFunc(listed(header, "Cache-Control", ","), func(directive string) bool {
		return named(directive, "public") || named(directive, "private") || named(directive, "s-maxage")
	})
	header.Set("Cache-Control", strings.Join(append([]string{"private"}, directives...), ", "))
}

func replaceFrameAncestors(header http.Header, origins []string) {
	const name = "Content-Security-Policy"
	policies := listed(header, name, ",")
	header.Del("X-Frame-Options")
	header.Set(name, "frame-ancestors 'self' "+strings.Join(origins, " "))
	for _, policy := range policies {
		directives := slices.DeleteFunc(strings.Split(policy, ";"), func(directive string) bool { return named(directive, "frame-ancestors") })
		if len(directives) > 0 {
			header.Add(name, strings.TrimSpace(strings.Join(directives, ";")))
		}
	}
}

// named reports whether an attribute or a directive has this name.
func named(part, name string) bool {
	part = strings.TrimSpace(part)
	if end := strings.IndexAny(part, "= \t"); end >= 0 {
		part = part[:end]
	}
	return strings.EqualFold(part, name)
}

func deleteByPrefix(header http.Header, prefixes ...string) {
	for name := range header {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			delete(header, name)
		}
	}
}
