package policy

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var understoodEntries = map[string]string{
	"  API.Test.\t\n": "api.test", "api.test.:0443": "api.test:443", "api.test/": "api.test", "*.Bücher。test": "*.xn--bcher-kva.test",
	"HTTPS://api.test/": "api.test:443", "http://*.test": "*.test:80", "https://api.test:8443/": "api.test:8443",
	"ssh://git.test": "git.test:22", "postgres://db.test:5432": "db.test:5432", "*": "*", "*:22": "*:22",
	"203.0.113.7/32": "203.0.113.7", "203.0.113.0/24:5432": "203.0.113.0/24:5432", "http://203.0.113.7/": "203.0.113.7:80",
	"[::ffff:203.0.113.7]:22": "203.0.113.7:22", "2001:DB8::1": "2001:db8::1", "[2001:db8::1]": "2001:db8::1",
	"[2001:db8::1]:443": "[2001:db8::1]:443", "https://[2001:db8::1]/": "[2001:db8::1]:443", "2001:db8::1/128:22": "[2001:db8::1]:22",
	"2001:db8::/32": "2001:db8::/32", "[2001:db8::/32]:443": "2001:db8::/32:443", "[2001:db8::]/32:443": "2001:db8::/32:443",
}

var refusedEntries = map[string]string{
	"": "1 to 253", "a.test, b.test": "its own entry", "a.test b.test": "its own entry", "a.test\nb.test": "control",
	"api.test/v1/*": `{"host": "api.test", "paths": ["/v1/*"]}`, "https://api.test/v1": `"paths": ["/v1"]`, "//api.test": "starts with a host",
	"203.0.113.7/v1": "cannot have a path", "203.0.113.7:80/v1": "cannot have a path", "http://203.0.113.0/24": "cannot have a path",
	"203.0.113.7/24": "write 203.0.113.0/24", "203.0.113.0/33": "write a range", "::ffff:203.0.113.0/120": "write a range",
	"*.203.0.113.7": "203.0.113.0/24", "203.0.113.07": "leading zeros", "postgres://db.test": "HOST:PORT",
	".api.test": `write "*.api.test"`, "*api.test": `write "*.api.test"`, "api.*.test": `as in "*.example.com"`, "api.*": `as in "*.example.com"`,
	"api.test:": "a port", "api.test:0": "a port", "api.test:*": "a port", "api.test:80-90": "a port", "api.test:65536": "a port",
	"https://api.test?a": "query", "git@git.test": "before the @",
}

func refusalOf(entry api.Rule) string {
	_, err := ParseRule(entry)
	return fmt.Sprint(err)
}

func TestEntriesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range understoodEntries {
		Equal(t, typed, Must(ParseRule(api.Rule{Host: typed}))(t).Entry().Host, want)
	}
	for typed, advice := range refusedEntries {
		Contains(t, "the refusal of "+typed, refusalOf(api.Rule{Host: typed}), advice)
	}
}

func TestLimitsAsPeopleTypeThem(t *testing.T) {
	got := Must(ParseRule(api.Rule{Host: "a.test", Methods: []string{" get"}, Paths: []string{"/V1/* "}, TLS: " Inspect"}))(t).Entry()
	Equal(t, "the entry", got.String()+" "+string(got.TLS), "GET a.test /V1/* inspect")
	for entry, advice := range map[string]string{
		"a.test *": "not a method", "a.test any": "not a method", "a.test GET,POST": "not a method",
		"a.test /a?b": `write "/a"`, "a.test /a/../b": "dot segments", "a.test /%2a": "escaped", "a.test /%252a": "escaped", "a.test /*;x": `";"`,
		"a.test /" + strings.Repeat("a", maxPatternBytes): "1024 bytes",
		"a.test" + strings.Repeat(" /a", maxPatterns+1):   "at most",
		"a.test GET passthrough":                          "passed through",
		"203.0.113.7 GET":                                 "named host",
		"203.0.113.0/24 inspect":                          "named host",
	} {
		Contains(t, "the refusal of "+entry, refusalOf(list(entry)[0]), advice)
	}
	Contains(t, "the refusal", refusalOf(api.Rule{Host: "a.test", Paths: []string{"v1/*"}}), `write "/v1/*"`)
	Contains(t, "the refusal", refusalOf(api.Rule{Host: "a.test", TLS: "off"}), "inspect or passthrough")
}

func TestRefusalsQuoteNoSecret(t *testing.T) {
	for _, text := range []string{
		"https://me:hunter2@a.test/", "hunter2@a.test", "me:hunter2/x@a.test", "me:hunter2?x@a.test", "me:x@hunter2@a.test",
		"https://a.test/v1?key=hunter2", "a.test#hunter2", "a.test/v1?to=a@b&key=hunter2", "v1?key=hunter2",
	} {
		for _, entry := range []api.Rule{{Host: text}, {Host: "a.test", Paths: []string{text}}} {
			if _, err := ParseRule(entry); err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%v gives %v", entry, err)
			}
		}
	}
}

func TestStandardise(t *testing.T) {
	typed := api.Hosts("A.test.", "https://b.test/", "https://c.test:443", "http://[2001:db8::1]")
	Equal(t, "the allows", fmt.Sprint(Must(Standardise("allow", typed))(t)), "[a.test b.test:443 c.test:443 [2001:db8::1]:80]")
	Equal(t, "the denies", fmt.Sprint(Must(Standardise("deny", typed))(t)), "[a.test b.test c.test:443 2001:db8::1]")
	Equal(t, "the caller's entry", typed[0].Host, "A.test.")
	// In a ceiling, nil allows everything and empty allows nothing.
	Equal(t, "nil staying nil", Must(Standardise("allow", nil))(t) == nil, true)
	Equal(t, "empty becoming nil", Must(Standardise("allow", []api.Rule{}))(t) == nil, false)

	full := slices.Repeat(list("a.test"), MaxRules)
	Equal(t, "a full list's length", len(Must(Standardise("deny", full))(t)), MaxRules)
	for advice, entries := range map[string][]api.Rule{
		"over the limit": append(full, full[0]), "deny[1]": list("a.test; b..test"), "tls belongs on an allow": list("a.test inspect"),
	} {
		_, err := Standardise("deny", entries)
		Contains(t, "the refusal", fmt.Sprint(err), advice)
	}
}

func FuzzParseRule(f *testing.F) {
	for _, entries := range []map[string]string{understoodEntries, refusedEntries} {
		for typed := range entries {
			f.Add(typed, "", "", "")
		}
	}
	f.Add("a.test", "get", "/a%2Fb/*", "Inspect")
	f.Fuzz(func(t *testing.T, host, method, path, mode string) {
		entry := api.Rule{Host: host, Methods: strings.Fields(method), Paths: strings.Fields(path), TLS: api.TLSMode(mode)}
		rule, err := ParseRule(entry)
		if err != nil {
			return
		}
		kinds := []bool{rule.everything, rule.name != "", rule.addresses.IsValid()}
		Equal(t, "the kinds of destination", len(slices.DeleteFunc(kinds, func(set bool) bool { return !set })), 1)
		again := Must(ParseRule(rule.Entry()))(t)
		if again.portImplied = rule.portImplied; !reflect.DeepEqual(again, rule) {
			t.Errorf("%+v is read back as %+v", rule, again)
		}
		if mode == "" {
			// The gateway must enforce what the control plane stored.
			stored := Must(Standardise("deny", []api.Rule{entry}))(t)
			Equal(t, "a stored deny", fmt.Sprint(Must(Standardise("deny", stored))(t)), fmt.Sprint(stored))
		}
	})
}
