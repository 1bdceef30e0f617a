package vaultinject_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

const pasted = "ghp_S3cretValue"

func wantProblem(t testing.TB, err error, code api.Code, part string) (detail string) {
	t.Helper()
	problem, ok := errors.AsType[*api.Problem](err)
	if !ok || problem.Code != code || !strings.Contains(problem.Detail, part) {
		t.Errorf("got %v, want %s with %q", err, code, part)
		return ""
	}
	return problem.Detail
}

func TestCheckRefusesEachMistakeAndAcceptsItsTwin(t *testing.T) {
	host := func(host string) api.SetCredential { return bound(pasted, api.Binding{Host: host}) }
	form := func(b api.Binding) api.SetCredential { b.Host = "a.test"; return bound(pasted, b) }
	many := func(n int) api.SetCredential { return bound(pasted, slices.Repeat(host("a.test").Bindings, n)...) }
	limit := func(l api.RateLimit) api.SetCredential { return limited(pasted, l) }
	placeholder := func(text string) api.SetCredential { s := bearer(pasted); s.Placeholder = text; return s }
	expiring := func(in time.Duration) api.SetCredential {
		s := bearer(pasted)
		s.ExpiresAt = new(time.Now().Add(in))
		return s
	}
	both := reference("secret/x", "key")
	both.Value = pasted
	for i, c := range []struct {
		bad  api.SetCredential
		says string
		good api.SetCredential
	}{
		{bearer(" \n"), "value is empty", bearer("abcd")},
		{bearer("abc\n"), "value is under 4", bearer("abcd\n")},
		{bearer(pasted + "\r\nX-Evil: 1"), "line break", bearer(pasted + "\r\n")},
		{bearer(pasted + "\x00"), "control character", bearer("two words")},
		{bearer(pasted + "\xff"), "UTF-8", bearer("pässword")},
		{both, "not both", reference("secret/x", "key")},
		{reference("secret/../sys/x", "key"), "vault.path", reference("/secret/a.b", "key")},
		{reference("secret/*", "key"), "vault.path", reference("secret/a", "key")},
		{reference("secret/a", " "), "vault.field", reference("secret/a", "api key")},
		{many(0), "bindings must list", many(1)},
		{many(33), "bindings must list", many(32)},
		{host("*"), "must be a name", host("*.a.test")},
		{host("203.0.113.7"), "must be a name", host("a.test:8443")},
		{host("*.com"), "anyone can", host("*.example.com")},
		{host("*.co.uk"), "anyone can", host("*.example.co.uk")},
		{host("*.github.io"), "anyone can", host("me.github.io")},
		{host("*.compute.amazonaws.com"), "anyone can", host("*.me.github.io")},
		{host("HTTP://a.test:443"), "only over TLS", host("HTTPS://a.test")},
		{host("https://me:" + pasted + "@a.test"), "bindings[0]", host("wss://a.test")},
		{host("a.test/" + pasted), "contains the value", host("a.test/")},
		{form(api.Binding{Methods: []string{"trace"}}), "TRACE", form(api.Binding{Methods: []string{"get"}})},
		{form(api.Binding{Paths: []string{"v1"}}), "starts with a slash", form(api.Binding{Paths: []string{"/v1"}})},
		{form(api.Binding{Paths: []string{"/\xff"}}), "UTF-8", form(api.Binding{Paths: []string{"/%FF"}})},
		{form(api.Binding{Header: "X-Key", Query: "key"}), "one of", form(api.Binding{Query: "key", Format: "v1:{secret}"})},
		{form(api.Binding{Header: "X-Key: " + pasted}), "contains the value", form(api.Binding{Header: "X-Key"})},
		{form(api.Binding{Header: "X-Key:"}), "header is only", form(api.Binding{Header: "private_token"})},
		{form(api.Binding{Header: "host"}), "cannot be Host", form(api.Binding{Header: "Cookie", Format: "id={secret}"})},
		{form(api.Binding{Header: "transfer-encoding"}), "cannot be", form(api.Binding{Header: "Authorization"})},
		{form(api.Binding{Format: "Bearer $SECRET"}), "format is", form(api.Binding{Format: "token {secret}"})},
		{form(api.Binding{Format: "{secret}\r\nX: y"}), "format is", form(api.Binding{Format: "{secret}\n"})},
		{form(api.Binding{BasicUser: "me:pw"}), "no colon", form(api.Binding{BasicUser: "me@a.test"})},
		{form(api.Binding{BasicUser: "me", Format: "{secret}"}), "does not apply", form(api.Binding{BasicUser: "me"})},
		{form(api.Binding{Query: "?key="}), "query is only", form(api.Binding{Query: "auth[key]"})},
		{placeholder("1KEY"), "placeholder is NAME", placeholder("_KEY1")},
		{placeholder("KEY=a\nb"), "one line", placeholder("KEY=a=b")},
		{placeholder("KEY=x" + pasted), "guest can read", placeholder("KEY=ghp_fake")},
		{placeholder(pasted), "guest can read", placeholder("KEY=")},
		{expiring(-time.Minute), "expires_at", expiring(time.Hour)},
		{limit(api.RateLimit{}), "rate_limit needs", limit(api.RateLimit{PerSandbox: 1})},
		{limit(api.RateLimit{Requests: -1}), "rate_limit.requests", limit(api.RateLimit{Requests: 1e9})},
		{limit(api.RateLimit{Requests: 1, WindowSeconds: 86401}), "window_seconds", limit(api.RateLimit{Requests: 1, WindowSeconds: 86400})},
	} {
		detail := wantProblem(t, errOf(vaultinject.Check(c.bad)), api.CodeInvalidRequest, c.says)
		Equal(t, fmt.Sprintf("whether %q has the value", detail), strings.Contains(strings.ToLower(detail), strings.ToLower(pasted)), false)
		if _, err := vaultinject.Check(c.good); err != nil {
			t.Errorf("twin %d: %v", i, err)
		}
	}
	wantProblem(t, errOf(vaultinject.Check(bearer(strings.Repeat("x", 16<<10+1)))), api.CodeTooLarge, "16 KiB")
	Must(vaultinject.Check(bearer(strings.Repeat("x", 16<<10) + "\n")))(t)
}

func TestCheckGivesTheStandardSpelling(t *testing.T) {
	set := bound("\uFEFF "+pasted+"\r\n",
		api.Binding{Host: " HTTPS://API.Origin.test./ ", Methods: []string{"get"}},
		api.Binding{Host: "*.Bücher.test:8443", Header: " x-api-key"},
	)
	set.Placeholder, set.RateLimit = " API_KEY= ", &api.RateLimit{Requests: 5}
	Equal(t, "the credential", string(Must(json.Marshal(Must(vaultinject.Check(set))(t)))(t)), `{"value":"`+pasted+`","bindings":[`+
		`{"host":"api.origin.test","methods":["GET"],"header":"Authorization","format":"Bearer {secret}"},`+
		`{"host":"*.xn--bcher-kva.test:8443","header":"X-Api-Key","format":"{secret}"}],`+
		`"placeholder":"API_KEY","rate_limit":{"requests":5,"window_seconds":60}}`)
	Equal(t, "the caller's own window", set.RateLimit.WindowSeconds, 0)
}

func TestPlaceholder(t *testing.T) {
	for given, want := range map[string]string{"": "|", "KEY": "KEY|yurt-placeholder-for-openai", "KEY=sk-a=b": "KEY|sk-a=b"} {
		variable, text := vaultinject.Placeholder("openai", api.Terms{Placeholder: given})
		Equal(t, given, variable+"|"+text, want)
	}
}

func TestEveryNameThatPassesWorksInVault(t *testing.T) {
	for _, name := range []string{"", ".", "..", ".a", "-a", "a..b", "a/b", "a@b", "a b", "a*", "a\n", "é", strings.Repeat("a", 65)} {
		wantProblem(t, vaultinject.CheckName(name), api.CodeInvalidRequest, "name")
	}
	w := newWorld(t)
	g := w.guest()
	for _, name := range []string{"a", "A", "GitHub_token-2.0", "_a", "a.", strings.Repeat("a", 64)} {
		g.keep(w.put(name, bearer("for-"+name)))
		g.wantValue("for-" + name)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(pasted+"\n", "https://API.origin.test./", "/v1/*", "x-key", "k={secret}", "", "", "KEY=text")
	f.Add(pasted, "*.a.test:8443", "/", "", "", "me", "", "")
	f.Add(pasted, "a.test:0443", "/%2f", "", "", "", "key", "KEY")
	f.Fuzz(func(t *testing.T, value, host, path, header, format, user, query, placeholder string) {
		set := bound(value, api.Binding{Host: host, Paths: []string{path}, Header: header, Format: format, BasicUser: user, Query: query})
		set.Placeholder = placeholder
		checked, err := vaultinject.Check(set)
		if err != nil {
			if code := api.CodeOf(err); code != api.CodeInvalidRequest && code != api.CodeTooLarge || value == pasted && strings.Contains(err.Error(), pasted) {
				t.Fatalf("refused with %q", err)
			}
			return
		}
		if b := checked.Bindings[0]; !httpguts.ValidHeaderFieldValue(b.Format+b.BasicUser+checked.Value) || strings.ContainsAny(b.Header, "\r\n: ") {
			t.Fatalf("%+v would split a header", checked)
		}
		// The gateway gets it as JSON, and must read it as the control plane did.
		var stored api.SetCredential
		Check(t, json.Unmarshal(Must(json.Marshal(checked))(t), &stored))
		if again := Must(vaultinject.Check(stored))(t); !reflect.DeepEqual(again, checked) {
			t.Fatalf("%+v became %+v", checked, again)
		}
		Must(vaultinject.Compile(hostapi.Credential{Name: "a", Scope: "org-1", Terms: stored.Terms}))(t)
	})
}
