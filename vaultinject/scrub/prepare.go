package scrub

import (
	"cmp"
	"net/http"
	"slices"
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
			if coding = strings.TrimSpace(coding); coding == identity || openers[coding] != nil && !slices.Contains(largeWindowCodings, coding) {
				accepted = append(accepted, offer)
			}
		}
	}
	// Without the field, any coding would be acceptable.
	out.Header.Set("Accept-Encoding", cmp.Or(strings.Join(accepted, ", "), identity))
}

// CompressesMessages reports whether out is a gRPC or Connect call with compressed
// messages. Servers answer those in kind whatever Prepare offers, which cannot be scrubbed.
func CompressesMessages(out *http.Request) bool {
	codings := append(listItems(out.Header, "Grpc-Encoding"), listItems(out.Header, "Connect-Content-Encoding")...)
	return slices.ContainsFunc(codings, func(c string) bool { return c != identity })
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
