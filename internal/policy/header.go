package policy

import (
	"slices"
	"strings"
)

var (
	reroutingHeaders = []string{
		"forwarded", "x-host", "x-original-host", "x-http-host-override", "x-original-url", "x-original-uri", "x-rewrite-url",
		"x-http-method", "x-http-method-override", "x-method-override", "x-envoy-original-dst-host", "x-envoy-original-path",
	}
	reroutingPrefixes = []string{"x-forwarded-", "fastly-"}
	// These are how Fastly's own API is called.
	harmlessHeaders = []string{"fastly-key", "fastly-soft-purge"}
)

// Reroutes reports whether a header makes a CDN or a framework serve another host,
// path or method than the one that was judged.
func Reroutes(name string) bool {
	// Some servers read an underscore as a hyphen.
	plain := strings.ReplaceAll(strings.ToLower(name), "_", "-")
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(plain, prefix) }
	return slices.Contains(reroutingHeaders, plain) || slices.ContainsFunc(reroutingPrefixes, hasPrefix) && !slices.Contains(harmlessHeaders, plain)
}
