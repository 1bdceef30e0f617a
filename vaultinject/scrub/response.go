package scrub

import (
	"errors"
	"io"
	"net/http"
	"strings"
)

var errUnknownProtocol = errors.New("cannot scrub an upgrade to anything but WebSocket")

// Response scrubs the headers at once, and the body and trailers as they are
// read. It suits ReverseProxy.ModifyResponse. After an error, whose text quotes
// nothing from the origin, the caller must close r.Body and not deliver r.
func (s *Scrubber) Response(r *http.Response) error {
	if r.Body == nil {
		r.Body = http.NoBody
	}
	wrap := s.wrapBody
	if r.StatusCode == http.StatusSwitchingProtocols {
		wrap = s.wrapWebSocket
	}
	if err := wrap(r); err != nil {
		return err
	}
	// ReverseProxy passes on the reason phrase of a 101.
	r.Status = s.Text(r.Status)
	s.Header(r.Header)
	return nil
}

func (s *Scrubber) wrapBody(r *http.Response) error {
	content, decoded, err := decodeBody(r)
	if err != nil {
		return err
	}
	scrubTrailers := func() {
		s.Header(r.Trailer)
		if decoded {
			dropDigests(r.Trailer)
		}
	}
	// Their names are announced before the body.
	scrubTrailers()

	var format filter = unframed{newMasker(s.needles)}
	if hasGRPCFraming(r.Header.Get("Content-Type")) {
		format = &grpcFilter{masker: newMasker(s.needles)}
	}
	r.Body = &body{Closer: r.Body, source: content, filter: format, scrubber: s, atEnd: scrubTrailers}
	return nil
}

type closeWriter interface{ CloseWrite() error }

func (s *Scrubber) wrapWebSocket(r *http.Response) error {
	conn, ok := r.Body.(io.ReadWriteCloser)
	if !ok || !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return errUnknownProtocol
	}
	var scrubbed io.ReadWriteCloser = struct {
		io.ReadCloser
		io.Writer
	}{&body{Closer: conn, source: conn, filter: newWebsocketFilter(s.needles), scrubber: s, atEnd: func() {}}, conn}
	r.Body = scrubbed
	if half, ok := conn.(closeWriter); ok {
		r.Body = struct {
			io.ReadWriteCloser
			closeWriter
		}{scrubbed, half}
	}
	return nil
}
