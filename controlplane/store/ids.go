package store

import (
	"crypto/rand"
	"strings"
)

// NewID returns 100 random bits as lowercase letters and digits, starting with
// kind, which must be a letter so that the id is fit for a host name.
func NewID(kind string) string { return kind + strings.ToLower(rand.Text()[:20]) }
