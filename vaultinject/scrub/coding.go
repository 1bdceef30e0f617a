package scrub

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

const identity = "identity"

// largeWindowCodings can make a decoder hold 16 MiB, where gzip and deflate hold 32 KiB.
var largeWindowCodings = []string{"br", "zstd"}

// These never quote the reply, whose text could be the secret.
var (
	errUnknownCoding  = errors.New("cannot scrub a reply with an unknown Content-Encoding")
	errTooManyCodings = errors.New("cannot scrub a reply with more than one content coding")
	errEncodedRange   = errors.New("cannot scrub a part of a compressed body")
)

// NeedsLargeWindow reports whether Response would decode r with megabytes of memory,
// so that the caller can limit how many such replies are open.
func NeedsLargeWindow(r *http.Response) bool {
	codings := contentCodings(r)
	return len(codings) == 1 && slices.Contains(largeWindowCodings, codings[0]) && !hasNoBody(r)
}

func contentCodings(r *http.Response) []string {
	return slices.DeleteFunc(listItems(r.Header, "Content-Encoding"), func(c string) bool { return c == identity })
}

// decodeBody returns the content of r, and makes the headers describe that.
func decodeBody(r *http.Response) (content io.Reader, decoded bool, err error) {
	codings := contentCodings(r)
	if len(codings) == 0 {
		return r.Body, false, nil
	}
	err = checkCodings(r, codings)
	if hasNoBody(r) && err != nil {
		return r.Body, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	// The headers of a HEAD or a 304 change too, to agree with those of a GET.
	r.Header.Del("Content-Encoding")
	r.Header.Del("Content-Length")
	r.ContentLength, r.Uncompressed = -1, true
	dropDigests(r.Header)
	return newDecoder(openers[codings[0]], r.Body), true, nil
}

func checkCodings(r *http.Response, codings []string) error {
	switch {
	case slices.ContainsFunc(codings, func(c string) bool { return openers[c] == nil }):
		return errUnknownCoding
	case len(codings) > 1:
		// One decoder could feed another for hours without a read that closing the body would stop.
		return errTooManyCodings
	case r.StatusCode == http.StatusPartialContent:
		return errEncodedRange
	}
	return nil
}

func hasNoBody(r *http.Response) bool {
	return r.StatusCode == http.StatusNoContent || r.StatusCode == http.StatusNotModified ||
		r.Request != nil && r.Request.Method == http.MethodHead ||
		r.Body == http.NoBody || r.ContentLength == 0 && r.Header.Get("Content-Length") == "0"
}

// dropDigests removes the checksums of the encoded bytes.
func dropDigests(h http.Header) {
	for name := range h {
		switch name {
		case "Content-Md5", "Digest", "Content-Digest", "Repr-Digest", "X-Goog-Hash", "X-Amz-Crc32":
			delete(h, name)
		default:
			if strings.HasPrefix(name, "X-Amz-Checksum-") {
				delete(h, name)
			}
		}
	}
}
