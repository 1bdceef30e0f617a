// Package scrub masks secrets that an origin echoes in its reply.
//
// It is a second line of defence: it knows the spellings that ordinary servers
// produce, and cannot stop one that disguises a secret on purpose.
package scrub

import (
	"io"
	"net/http"
	"strings"
)

// Scrubber replaces secrets with as many asterisks, so that lengths and binary
// framing stay right. It is immutable and safe for concurrent use.
type Scrubber struct {
	// A pointer, so that printing a Scrubber shows no secret.
	needles *needleSet
}

// New returns a Scrubber for the secrets. Empty ones are ignored.
func New(secrets []string) *Scrubber {
	var needles []string
	for _, secret := range secrets {
		needles = appendSpellings(needles, secret)
		// A header's value loses the space around it on the way to the origin.
		if trimmed := strings.TrimSpace(secret); trimmed != secret {
			needles = appendSpellings(needles, trimmed)
		}
	}
	return &Scrubber{newNeedleSet(needles)}
}

// Text returns text with the secrets masked.
func (s *Scrubber) Text(text string) string {
	return newMasker(s.needles).text(text)
}

// Header masks the values in place, and drops a field whose name holds a secret.
func (s *Scrubber) Header(h http.Header) {
	if len(h) == 0 {
		return
	}
	longestName := 0
	for name := range h {
		longestName = max(longestName, len(name))
	}
	// net/http changes the case of names.
	inNames, inValues := newMasker(s.needles.lowerCase(longestName)), newMasker(s.needles)
	for name, values := range h {
		if lower := strings.ToLower(name); inNames.text(lower) != lower {
			delete(h, name)
			continue
		}
		for i, value := range values {
			values[i] = inValues.text(value)
		}
	}
}

// maskError keeps secrets out of logs: net/http quotes a malformed trailer.
func (s *Scrubber) maskError(err error) error {
	if err == io.EOF { //nolint:errorlint // Readers must return it as it is.
		return err
	}
	if text := s.Text(err.Error()); text != err.Error() {
		return &maskedError{text, err}
	}
	return err
}

type maskedError struct {
	text  string
	cause error
}

func (e *maskedError) Error() string { return e.text }
func (e *maskedError) Unwrap() error { return e.cause }
