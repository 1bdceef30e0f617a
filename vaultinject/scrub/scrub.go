// Package scrub masks secrets that an origin echoes in its reply.
//
// It is a second line of defence: it knows the spellings that ordinary servers
// produce, and cannot stop one that disguises a secret on purpose.
package scrub

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Scrubber replaces secrets with as many asterisks, so that lengths and binary
// framing stay right. It is immutable and safe for concurrent use.
type Scrubber struct {
	// Pointers, so that printing a Scrubber shows no secret.
	secrets *[]string
	needles *needleSet
	// lowerCase is for the names of fields, few of which are long enough to need it.
	lowerCase func() *needleSet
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
	set := newNeedleSet(needles)
	return &Scrubber{new(slices.Clone(secrets)), set, sync.OnceValue(set.lowerCase)}
}

// Text returns text with the secrets masked.
func (s *Scrubber) Text(text string) string {
	return s.needles.mask(text)
}

// Header masks the values in place, and drops a field whose name holds a secret.
func (s *Scrubber) Header(h http.Header) {
	for name, values := range h {
		if s.isInName(name) {
			delete(h, name)
			continue
		}
		for i, value := range values {
			values[i] = s.Text(value)
		}
	}
}

// isInName ignores case, which net/http changes.
func (s *Scrubber) isInName(name string) bool {
	if len(name) < s.needles.shortest {
		return false
	}
	lower := strings.ToLower(name)
	return s.lowerCase().mask(lower) != lower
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
