package upstream

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestSettingsAreUnderstood(t *testing.T) {
	for typed, want := range map[string]string{"  192.0.2.1  ": "192.0.2.1:53", "2001:db8::1": "[2001:db8::1]:53", "192.0.2.1:54": "192.0.2.1:54"} {
		Equal(t, typed, strings.Join(Must(New(Settings{Resolver: typed}))(t).resolvers, " "), want)
	}
	for typed, want := range map[string]string{
		"proxy.test:3128\n": "http://proxy.test:3128", "HTTPS://proxy.test/": "https://proxy.test:443/",
		"me:a%2Fb@[2001:db8::1]": "http://me:a%2Fb@[2001:db8::1]:80",
	} {
		Equal(t, typed, Must(New(Settings{Proxy: typed}))(t).Proxy().String(), want)
	}
}

func TestBadSettingsNameTheirFlagAndNoPassword(t *testing.T) {
	for flag, all := range map[string][]Settings{
		"--resolver":    {{Resolver: "dns.test"}, {Resolver: "192.0.2.1:0"}, {Resolver: "https://me:hunter2@dns.test"}},
		"--upstream-ca": {{Roots: "hunter2"}},
		"--allow-private": {
			{AllowPrivate: []string{"postgres://me:hunter2@10.0.0.1:5432/db"}}, {AllowPrivate: []string{"hunter2@10.0.0.1"}},
		},
		"--upstream-proxy": {
			{Proxy: "socks5://me:hunter2@proxy.test"}, {Proxy: "me:hunter2%@proxy.test"}, {Proxy: "me:hunter2"}, {Proxy: "proxy.test:65536"},
			{Proxy: "me:12/hunter2@proxy.test"}, {Proxy: "me:#hunter2@proxy.test"}, {Proxy: "me:?hunter2@proxy.test"},
		},
	} {
		for _, settings := range all {
			if _, err := New(settings); err == nil || !strings.HasPrefix(err.Error(), flag) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%+v gives %v", settings, err)
			}
		}
	}
}

func TestOnlyPrivateAddressesGoAroundAProxy(t *testing.T) {
	public, private := netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("10.0.0.1")
	n := Must(New(Settings{Proxy: "proxy.test"}))(t)
	Equal(t, "a private address being direct", n.Direct(private), true)
	Equal(t, "a public address being direct", n.Direct(public), false)
	Equal(t, "the same with no proxy", Must(New(Settings{}))(t).Direct(public), true)
}

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func TestCertificates(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	der := server.Certificate().Raw
	one, key := asPEM("CERTIFICATE", der), asPEM("PRIVATE KEY", []byte("secret"))
	for name, c := range map[string]struct{ file, want string }{
		"PEM":             {one, one},
		"DER":             {string(der), one},
		"with a key":      {key + one + key + "a comment\n" + one, one + one},
		"from Windows":    {"\ufeff" + strings.ReplaceAll(one, "\n", "\r\n"), one},
		"indented":        {strings.ReplaceAll("\n"+one, "\n", "\n    "), one},
		"joined with cat": {strings.TrimSpace(one) + one, one + one},
		"with a header":   {strings.Replace(one, "\n", "\nNote: secret\n\n", 1), one},
	} {
		Equal(t, name, Must(Certificates([]byte(c.file)))(t), c.want)
	}
	for file, advice := range map[string]string{
		"": "no certificate", key: "no certificate", one + one[:200]: "certificate 2 is cut short", one[:200] + "\n" + key: "certificate 1 is cut short",
		one + one[200:]: "lacks its first line", one + asPEM("CERTIFICATE", der[1:]): "certificate 2:",
	} {
		_, err := Certificates([]byte(file))
		Contains(t, "the refusal", fmt.Sprint(err), advice)
	}
}
