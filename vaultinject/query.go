package vaultinject

import (
	"net/url"
	"slices"
	"strings"
)

// setParameter replaces the guest's parameters of that name, and keeps the rest byte
// for byte. It puts its own first, where nothing the guest wrote can change how it is read.
func setParameter(rawQuery, name, text string) string {
	parts := []string{url.QueryEscape(name) + "=" + url.QueryEscape(text)}
	if rawQuery == "" {
		return parts[0]
	}
	for part := range strings.SplitSeq(rawQuery, "&") {
		// Some servers also split at semicolons.
		pairs := slices.DeleteFunc(strings.Split(part, ";"), func(pair string) bool {
			escaped, _, _ := strings.Cut(pair, "=")
			key, err := url.QueryUnescape(escaped)
			return err == nil && key == name
		})
		if len(pairs) > 0 {
			parts = append(parts, strings.Join(pairs, ";"))
		}
	}
	return strings.Join(parts, "&")
}
