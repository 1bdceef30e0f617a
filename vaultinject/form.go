package vaultinject

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	secretMark    = "{secret}"
	authorization = "Authorization"
)

var parameterPattern = regexp.MustCompile(`^[\w.~$\[\]-]{1,128}$`)

// reservedHeaders frame, route or negotiate a request, or end at the next hop.
var reservedHeaders = []string{
	"Accept-Encoding", "Connection", "Content-Encoding", "Content-Length", "Expect", "Forwarded", "Host", "Http2-Settings",
	"Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Range", "Sec-Websocket-Extensions",
	"Sec-Websocket-Key", "Sec-Websocket-Version", "Te", "Trailer", "Transfer-Encoding", "Upgrade", "Via", "X-Forwarded-Host",
}

// checkForm returns only the form of a binding, with its defaults.
func checkForm(given api.Binding) (api.Binding, error) {
	b := api.Binding{
		Header: http.CanonicalHeaderKey(strings.TrimSpace(given.Header)), Format: strings.TrimSpace(given.Format),
		BasicUser: strings.TrimSpace(given.BasicUser), Query: strings.TrimSpace(given.Query),
	}
	switch {
	case b.BasicUser != "" && b.Header+b.Query != "", b.Header != "" && b.Query != "":
		return b, errors.New("give one of header, basic_user and query")
	case b.BasicUser != "" && b.Format != "":
		return b, errors.New("format does not apply to basic_user; leave it out")
	case strings.Contains(b.BasicUser, ":") || !oneShortLine(b.BasicUser):
		return b, errors.New("basic_user is only the user's name, with no colon; give the password as value")
	case b.BasicUser != "":
		return b, nil
	case b.Header == "" && b.Query == "":
		b.Header, b.Format = authorization, cmp.Or(b.Format, "Bearer "+secretMark)
	}
	switch b.Format = cmp.Or(b.Format, secretMark); {
	case strings.Count(b.Format, secretMark) != 1 || !oneShortLine(b.Format):
		return b, errors.New(`format is one short line with {secret} in it once, such as "token {secret}"`)
	case b.Query != "" && !parameterPattern.MatchString(b.Query):
		return b, errors.New("query is only the parameter's name, such as api_key")
	case b.Header != "" && !validHeaderName(b.Header):
		return b, errors.New("header is only the header's name, such as X-Api-Key; its text goes in format")
	case slices.Contains(reservedHeaders, b.Header):
		return b, fmt.Errorf("header cannot be %s, which HTTP itself uses; name the one that the server reads its key from", b.Header)
	}
	return b, nil
}

func validHeaderName(name string) bool {
	return httpguts.ValidHeaderFieldName(name) && len(name) <= 128
}

// slot describes the part of a request that the binding fills.
func (b binding) slot() string {
	if b.Query != "" {
		return "the query parameter " + b.Query
	}
	return "the header " + cmp.Or(b.Header, authorization)
}

// basicPair is "" for the other forms.
func (b binding) basicPair(value Secret) string {
	if b.BasicUser == "" {
		return ""
	}
	pair := b.BasicUser + ":" + value.Reveal()
	if b.BasicUser == secretMark {
		pair = value.Reveal() + ":"
	}
	return base64.StdEncoding.EncodeToString([]byte(pair))
}

func (b binding) fill(out *http.Request, value Secret) {
	text := strings.Replace(b.Format, secretMark, value.Reveal(), 1)
	switch {
	case b.BasicUser != "":
		setHeader(out, authorization, "Basic "+b.basicPair(value))
	case b.Query != "":
		// The URL may be shared with the guest's request, which the caller logs.
		target := *out.URL
		target.RawQuery = setParameter(target.RawQuery, b.Query, text)
		out.URL = &target
	default:
		setHeader(out, b.Header, text)
	}
}

func setHeader(out *http.Request, name, text string) {
	header := http.Header{}
	maps.Copy(header, out.Header)
	maps.DeleteFunc(header, func(key string, _ []string) bool { return strings.EqualFold(key, name) })
	header[name] = []string{text}
	// The next hop would drop a header that Connection names.
	if connection := header["Connection"]; httpguts.HeaderValuesContainsToken(connection, name) {
		header.Del("Connection")
		for option := range strings.SplitSeq(strings.Join(connection, ","), ",") {
			if option = strings.TrimSpace(option); !strings.EqualFold(option, name) {
				header.Add("Connection", option)
			}
		}
	}
	out.Header = header
}
