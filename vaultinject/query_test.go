package vaultinject

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/testenv"
)

var rewrittenQueries = map[string]string{
	"":                      "key=S",
	"key":                   "key=S",
	"key=1&key=2":           "key=S",
	"a=%2f+b&key=1&c":       "key=S&a=%2f+b&c",
	"%6B%65y=1&a=1":         "key=S&a=1",
	"a=1;key=1;b=2&key=2;c": "key=S&a=1;b=2&c",
	"a=1;key=1&b=2":         "key=S&a=1&b=2",
	"keys=1&a=key&Key=1":    "key=S&keys=1&a=key&Key=1",
	"a=1%26key=2&&%zz&":     "key=S&a=1%26key=2&&%zz&",
	"a=1#":                  "key=S&a=1#",
}

func TestSetParameter(t *testing.T) {
	for given, want := range rewrittenQueries {
		testenv.Equal(t, given, setParameter(given, "key", "S"), want)
	}
}

func FuzzSetParameter(f *testing.F) {
	for given := range rewrittenQueries {
		f.Add(given, "a&b=c;d #")
	}
	f.Fuzz(func(t *testing.T, given, secret string) {
		got := setParameter(given, "key", secret)
		// The first reading is that of a server which splits at semicolons.
		for _, semicolon := range []string{"&", "%3B"} {
			if values, _ := url.ParseQuery(strings.ReplaceAll(got, ";", semicolon)); !slices.Equal(values["key"], []string{secret}) {
				t.Fatalf("%q has the keys %q", got, values["key"])
			}
		}
		others := func(query string) []string {
			return slices.DeleteFunc(strings.FieldsFunc(query, func(r rune) bool { return r == '&' || r == ';' }), func(pair string) bool {
				name, _, _ := strings.Cut(pair, "=")
				values, _ := url.ParseQuery(name)
				return values.Has("key")
			})
		}
		if !slices.Equal(others(got), others(given)) {
			t.Fatalf("%q became %q", given, got)
		}
	})
}
