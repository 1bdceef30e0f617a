package scrub

import (
	"cmp"
	"net/http"
	"strings"
)

// Prepare changes an outgoing request so that the reply can be read.
func Prepare(out *http.Request) {
	out.Header.Del("Sec-WebSocket-Extensions")
	out.Header.Del("Grpc-Accept-Encoding")
	out.Header.Del("Connect-Accept-Encoding")

	var accepted []string
	// A part of a compressed body cannot be decoded.
	if out.Header.Get("Range") == "" {
		for _, offer := range listItems(out.Header, "Accept-Encoding") {
			coding, _, _ := strings.Cut(offer, ";")
			if coding = strings.TrimSpace(coding); coding == identity || openers[coding] != nil {
				accepted = append(accepted, offer)
			}
		}
	}
	// Without the field, any coding would be acceptable.
	out.Header.Set("Accept-Encoding", cmp.Or(strings.Join(accepted, ", "), identity))
}

// listItems returns the items on all lines of a field, in lower case.
func listItems(h http.Header, name string) (items []string) {
	for _, line := range h.Values(name) {
		for item := range strings.SplitSeq(line, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, strings.ToLower(item))
			}
		}
	}
	return items
}
