package preview

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// cookieName's prefix makes browsers refuse it from any other host, even a sibling.
const cookieName = "__Host-yurt"

// ownSecret matches Yurt's keys and tokens.
var ownSecret = regexp.MustCompile(`yurt_\w{40}|e2b_[0-9a-f]{48}`)

// credentials is what a request shows to be let in.
type credentials struct {
	token string
	// link is set if the URL has a token.
	link bool
	// forged is set if there was a cookie, but another origin's page made the request.
	forged bool
}

func credentialsOf(r *http.Request, origin string) credentials {
	if token, _, found := cutToken(r.URL.RawQuery); found {
		return credentials{token: token, link: true}
	}
	if token := cmp.Or(r.Header.Get(api.PortTokenHeader), r.Header.Get(trafficTokenHeader)); token != "" {
		return credentials{token: token}
	}
	for _, cookie := range listed(r.Header, "Cookie", ";") {
		if token, ours := strings.CutPrefix(cookie, cookieName+"="); ours && foreign(r, origin) {
			return credentials{forged: true}
		} else if ours {
			return credentials{token: token}
		}
	}
	return credentials{}
}

// foreign reports whether another origin's page did more than lead the browser here.
// SameSite cannot decide that: a frame needs it off, and all previews may be one site.
func foreign(r *http.Request, origin string) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		// Browsers send no Sec-Fetch-Site with a WebSocket's handshake, but always an Origin.
		return r.Header.Get("Origin") != "" && r.Header.Get("Origin") != origin
	default:
		return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Mode") != "navigate" ||
			!slices.Contains([]string{"document", "iframe", "frame", "empty"}, r.Header.Get("Sec-Fetch-Dest"))
	}
}

// navigates reports whether the answer may become a page, whose scripts could read its URL.
func navigates(r *http.Request) bool {
	if mode := r.Header.Get("Sec-Fetch-Mode"); mode != "" {
		return mode == "navigate"
	}
	return strings.Contains(r.Header.Get("Accept"), "text/html")
}

// redeemLink moves a link's token to a cookie, so that no page ever has it in its URL.
func redeemLink(w http.ResponseWriter, r *http.Request, origin, token string, expires *time.Time) {
	if expires != nil {
		http.SetCookie(w, &http.Cookie{
			Name: cookieName, Value: token, Path: "/", MaxAge: max(0, int(time.Until(*expires).Seconds())) + 1, Secure: true, HttpOnly: true,
			// Browsers that refuse third-party cookies still keep a partitioned one for a frame.
			SameSite: http.SameSiteNoneMode, Partitioned: true,
		})
	}
	target := url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath}
	_, target.RawQuery, _ = cutToken(r.URL.RawQuery)
	w.Header().Set("Location", origin+target.RequestURI())
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusTemporaryRedirect)
}

// cutToken leaves the rest of a query exactly as it was, well formed or not.
func cutToken(query string) (token, rest string, found bool) {
	var kept []string
	for pair := range strings.SplitSeq(query, "&") {
		if value, ours := strings.CutPrefix(pair, api.PortTokenParameter+"="); ours {
			token, found = value, true
		} else {
			kept = append(kept, pair)
		}
	}
	return token, strings.Join(kept, "&"), found
}

// withhold takes Yurt's credentials out of the headers for a guest, wherever a caller has put them.
func withhold(header http.Header) {
	header.Del(api.PortTokenHeader)
	cookies := slices.DeleteFunc(listed(header, "Cookie", ";"), func(cookie string) bool {
		return strings.HasPrefix(cookie, cookieName+"=") || ownSecret.MatchString(cookie)
	})
	if header.Del("Cookie"); len(cookies) > 0 {
		header.Set("Cookie", strings.Join(cookies, "; "))
	}
	for name, values := range header {
		if slices.ContainsFunc(values, ownSecret.MatchString) {
			delete(header, name)
		}
	}
}
