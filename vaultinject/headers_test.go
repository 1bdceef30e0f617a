package vaultinject_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/policy"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

type rules = map[string]map[string]string

func oneHeader(name, value string) rules { return rules{"api.origin.test": {name: value}} }

// putRules returns what the gateway is told of them.
func (w *world) putRules(given rules, secrets map[string]string) *hostapi.Headers {
	w.Helper()
	scope, headers := w.tenant.Scope(api.ScopeProject), Must(vaultinject.ParseHeaders(given))(w)
	told := &hostapi.Headers{HeaderRules: api.HeaderRules{ID: fmt.Sprint(lastID.Add(1)), Hosts: headers.Describe()}, Scope: string(scope), Secrets: map[string]int64{}}
	Check(w, w.keeper.PutHeaders(w.Context(), scope, told.ID, headers))
	for name, value := range secrets {
		Check(w, w.keeper.PutSecret(w.Context(), scope, name, vaultinject.NewSecret(value)))
		told.Secrets[name] = lastID.Add(1)
	}
	return told
}

func (w *world) compile(told *hostapi.Headers) []*vaultinject.Credential {
	return Must(vaultinject.CompileHeaders(told))(w)
}

// transform sends a request with a header of its own, and the credentials that match it.
func (g *guest) transform(url string) (header string, err error) {
	out := get(url)
	out.Header.Set("X-Key", "own")
	err = g.inject(out, slices.DeleteFunc(slices.Clone(g.credentials), func(c *vaultinject.Credential) bool {
		return !c.Matches(target(out.Host), policy.NewRequest(out.Method, out.URL.Path))
	})...)
	return fmt.Sprint(map[string][]string(out.Header)), err
}

func TestHeaderRulesAreCheckedOnBothSidesOfEachLimit(t *testing.T) {
	numbered := func(count int, format string) (texts []string) {
		for i := range count {
			texts = append(texts, fmt.Sprintf(format, i))
		}
		return texts
	}
	many := func(hosts, headers int, value string) rules {
		given := rules{}
		for _, host := range numbered(hosts, "h%d.test") {
			given[host] = map[string]string{}
			for _, name := range numbered(headers, "X-%d") {
				given[host][name] = value
			}
		}
		return given
	}
	secrets := func(count int) string { return strings.Join(numbered(count, "${e2b.secrets.s%d}"), " ") }
	tokens := func(count int) string { return strings.Join(numbered(count, "a%020d"), " ") }
	const full = 16 << 10
	for _, c := range []struct {
		taken, refused rules
		cause          string
	}{
		{many(64, 1, ""), many(65, 1, ""), "65 hosts"},
		{many(1, 32, ""), many(1, 33, ""), "33 headers"},
		{many(1, 1, strings.Repeat("a", full)), many(1, 1, strings.Repeat("a", full+1)), "16 KiB"},
		{many(1, 15, strings.Repeat("a", full)), many(1, 16, strings.Repeat("a", full)), "limit of 262144"},
		{many(1, 1, secrets(32)), many(1, 1, secrets(33)), "32 placeholders"},
		{many(2, 1, secrets(32)), rules{"a.test": {"A": secrets(32)}, "b.test": {"B": "${e2b.secrets.more}"}}, "33 secrets"},
		{many(1, 1, tokens(512)), many(1, 1, tokens(513)), "512 tokens"},
		{rules{"*.a.test": nil}, rules{"*": nil}, `a rule for "*"`},
		{rules{"a.test:8443": nil}, rules{"203.0.113.7": nil}, `a rule for "203.0.113.7"`},
		{rules{"*.acme.github.io": nil}, rules{"*.github.io": nil}, "anyone can get a name"},
		{rules{"https://a.test/": nil}, rules{"http://a.test": nil}, "only over TLS"},
		{rules{"a.test": nil}, rules{"https://me:hidden@a.test": nil}, "before an @"},
		{rules{"a.test": nil}, rules{"a.test/v1": nil}, "path"},
		{rules{"a.test": nil, "a.test:8443": nil}, rules{"a.test": nil, "A.test:443": nil}, "a.test twice"},
		{rules{"a.test": {"A": "", "B": ""}}, rules{"a.test": {"A": "", "a": ""}}, "twice"},
		{oneHeader("X-Key", "hidden"), oneHeader("X-Key: hidden", ""), "name is not valid"},
		{oneHeader("X-Key", "hidden\r\n"), oneHeader("X-Key", "hidden\r\nHost: b.test"), "line break"},
		{oneHeader("Content-Type", "a"), oneHeader("content-length", "1"), "content-length"},
		{oneHeader("User-Agent", "a"), oneHeader("HOST", "b.test"), "HOST"},
		{oneHeader("Fastly-Key", "a"), oneHeader("Fastly-Orig-Host", "b.test"), "Fastly-Orig-Host"},
		{oneHeader("X-Http", "a"), oneHeader("X_HTTP_Method_Override", "DELETE"), "X_HTTP_Method_Override"},
		{oneHeader("X-Key", "${other}"), oneHeader("X-Key", "hidden ${e2b.secrets.a"), "malformed placeholder"},
		{oneHeader("X-Key", "${e2b.secrets.A_b-1}"), oneHeader("X-Key", "${e2b.secrets.../hidden}"), "malformed placeholder"},
		{oneHeader("X-Key", "${e2b.secrets.v2}"), oneHeader("X-Key", "${e2b.secrets.v2.hidden}"), "randomized"},
		{oneHeader("X-Key", "${e2b.secrets.identity}"), oneHeader("X-Key", "${e2b.identity.tokens.aws}"), "workload identity"},
	} {
		Equal(t, "the error short of "+c.cause, errOf(vaultinject.ParseHeaders(c.taken)), nil)
		err := errOf(vaultinject.ParseHeaders(c.refused))
		Contains(t, "the refusal", fmt.Sprint(err), c.cause)
		Equal(t, "whether "+c.cause+" is a Problem that hides the value", api.CodeOf(err) != "" && !strings.Contains(fmt.Sprint(err), "hidden"), true)
	}
}

func TestASecretsNameIsOneSegmentOfAPath(t *testing.T) {
	for given, want := range map[string]string{
		"Open_AI-1": "open_ai-1", strings.Repeat("a", 128): strings.Repeat("a", 128),
		strings.Repeat("a", 129): "", "": "", "a/b": "", "..": "", "a\n": "", "\u212a": "",
	} {
		name, err := vaultinject.SecretName(given)
		Equal(t, given, fmt.Sprint(name, err == nil), fmt.Sprint(want, want != ""))
	}
}

func TestTheClosestRuleAloneSetsHeaders(t *testing.T) {
	w := newWorld(t)
	g := w.guest(w.compile(w.putRules(rules{
		"*.origin.test":        {"x-key": "wide", "X-More": "{secret}"},
		"*.eu.origin.test":     {"X-Key": "narrow"},
		"api.origin.test":      {"X-Key": "<${e2b.secrets.A}|${e2b.secrets.b}>"},
		"api.origin.test:8443": {"X-Key": ""},
		"bare.origin.test":     {},
	}, map[string]string{"a": "one", "b": "${e2b.secrets.a}"}))...)
	const untouched = "map[X-Key:[own]]"
	for host, want := range map[string]string{
		"a.origin.test": "map[X-Key:[wide] X-More:[{secret}]]", "a.eu.origin.test": "map[X-Key:[narrow]]",
		"API.origin.test.": "map[X-Key:[<one|${e2b.secrets.a}>]]", "api.origin.test:8443": "map[X-Key:[]]",
		"bare.origin.test": untouched, "origin.test": untouched, "notorigin.test": untouched, "a.origin.test:8443": untouched,
	} {
		Equal(t, host, Must(g.transform("https://"+host))(t), want)
	}
}

func TestTheRulesInVaultHaveTheLastWord(t *testing.T) {
	w := newWorld(t)
	told := w.putRules(rules{"api.origin.test": {"X-Key": "${e2b.secrets.a}"}, "plain.test": {"X-Key": "plain"}}, map[string]string{"a": "the-secret"})
	told.Hosts[1].Secrets = []string{"a"}
	told.Hosts = append(told.Hosts, api.HostHeaders{Host: "other.test", Names: []string{"X-Key"}, Secrets: []string{"a"}})
	g := w.guest(w.compile(told)...)
	Equal(t, "the bound host's", Must(g.transform(origin))(t), "map[X-Key:[the-secret]]")
	Equal(t, "those of a host that has no secret in Vault", Must(g.transform("https://plain.test"))(t), "map[X-Key:[plain]]")
	wantRefusal(t, errOf(g.transform("https://other.test")), http.StatusForbidden, "not bound")

	stranger := worldIn(t, w.vault).guest(g.credentials...)
	wantRefusal(t, errOf(stranger.transform(origin)), http.StatusForbidden, "outside this sandbox's scopes")
	for _, id := range []string{"../a", ""} {
		told.ID = id
		Equal(t, "whether the id "+id+" compiles", errOf(vaultinject.CompileHeaders(told)) == nil, false)
	}
}

func TestADeletedSecretStopsOnlyTheRequestsThatNeedIt(t *testing.T) {
	w := newWorld(t)
	told := w.putRules(rules{"api.origin.test": {"A": "first", "X-Key": "${e2b.secrets.a}"}, "plain.test": {"X-Key": "plain"}}, map[string]string{"a": "the-secret"})
	g := w.guest(w.compile(told)...)
	Equal(t, "the headers", Must(g.transform(origin))(t), "map[A:[first] X-Key:[the-secret]]")
	clear(told.Secrets)
	g.keep(w.compile(told)...)
	wantRefusal(t, errOf(g.transform(origin)), http.StatusForbidden, `secret "a" has been deleted`)
	Equal(t, "another host's", Must(g.transform("https://plain.test"))(t), "map[X-Key:[plain]]")
}

func TestARuleAndACredentialShareAHostButNoHeader(t *testing.T) {
	w := newWorld(t)
	c := w.put("token", bearer("the-token"))
	g := w.guest(append(w.compile(w.putRules(oneHeader("X-Key", "a"), nil)), c)...)
	Equal(t, "the headers", Must(g.transform(origin))(t), "map[Authorization:[Bearer the-token] X-Key:[a]]")
	g.keep(append(w.compile(w.putRules(oneHeader("authorization", "a"), nil)), c)...)
	wantRefusal(t, errOf(g.transform(origin)), http.StatusForbidden, "both fill the header Authorization")
}

func TestWhatOfARuleIsScrubbed(t *testing.T) {
	w := newWorld(t)
	const token = "a1b2c3d4e5f6g7h8i9j0"
	pair := base64.StdEncoding.EncodeToString([]byte("me:password"))
	for _, c := range []struct{ name, value, want string }{
		{"Authorization", "Bearer password", "[password]"},
		{"Authorization", "Bearer short", "[Bearer short]"},
		{"Authorization", "Basic " + pair, "[" + pair + " password]"},
		{"X-Api-Key", "password", "[password]"},
		{"X-Api-Key", "1234567", "[]"},
		{"X-Other", "a=" + token, "[" + token + "]"},
		{"X-Other", token[1:], "[]"},
		{"X-Other", "production", "[]"},
		{"X-Request-Id", token, "[]"},
		{"X-Key-Id", token, "[" + token + "]"},
		{"Content-Type", "application/json", "[]"},
		{"Api-Key-Version", "2030-01-01", "[]"},
		{"Content-Type", "${e2b.secrets.a}", "[named]"},
		{"Authorization", "Bearer ${e2b.secrets.a}", "[named]"},
	} {
		g := w.guest(w.compile(w.putRules(rules{"api.origin.test": {c.name: c.value}, "other.test": {"A": "1"}}, map[string]string{"a": "named"}))...)
		// Nothing has been sent yet, as after a fork or a wake.
		g.Learn(t.Context(), target("api.origin.test").Host, g.credentials)
		Equal(t, c.name+": "+c.value, fmt.Sprint(g.Traces(target("api.origin.test:80"))), c.want)
		Equal(t, "another host's", len(g.Traces(target("other.test"))), 0)
	}
}

func TestTheLastFewRulesAreScrubbed(t *testing.T) {
	w := newWorld(t)
	g := w.guest()
	for i := range 5 {
		g.keep(w.compile(w.putRules(oneHeader("X-Key", fmt.Sprint("password", i)), nil))...)
		Must(g.transform(origin))(t)
	}
	Equal(t, "the traces", fmt.Sprint(g.Traces(target("api.origin.test"))), "[password1 password2 password3 password4]")
}
