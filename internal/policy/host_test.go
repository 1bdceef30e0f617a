package policy

import (
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/idna"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var longestName = strings.Repeat(strings.Repeat("a", 63)+".", 3) + strings.Repeat("a", 61)

// hostSpellings maps a spelling to the standard one, or to "" if it is refused.
var hostSpellings = map[string]string{
	"api.test": "api.test", "API.Test.": "api.test", "[api.test]": "api.test", "api.test..": "", ".api.test": "", "": "", ".": "",
	"api。test": "api.test", "api．test｡": "api.test", "ａｐｉ.test": "api.test", "a\u00adp\u200bi.test": "api.test", "\u212a.test": "k.test",
	"bücher.test": "xn--bcher-kva.test", "BU\u0308CHER.test": "xn--bcher-kva.test", "XN--BCHER-KVA.test": "xn--bcher-kva.test",
	"faß.test": "xn--fa-hia.test", "fass.test": "fass.test",
	// Punycode for text that has a plainer spelling.
	"xn--api-.test": "", "xn--.test": "", "api.test.xn--": "", "xn--mi7c.test": "", "xn--bcher-2pa.test": "", "xn--bücher.test": "",
	"_srv._tcp.test": "_srv._tcp.test", "r3--sn.test": "r3--sn.test", "-a-.test": "-a-.test",
	"api.test\x00": "", "api.test\n": "", "api\u0085.test": "", "api\xff.test": "", "api .test": "", "api\u00a0.test": "",
	"a/b.test": "", "a／b.test": "", "a@b.test": "", "*.test": "", `a\.test`: "", "%61.test": "", "api.test:80": "",
	longestName: longestName, longestName + ".": longestName, longestName + "a": "", strings.Repeat("a", 64) + ".test": "",

	"203.0.113.7": "203.0.113.7", "203.0.113.7.": "203.0.113.7", "２０３。0。113。7": "203.0.113.7",
	"[::ffff:203.0.113.7]": "203.0.113.7", "::FFFF:cb00:7107": "203.0.113.7",
	"[2001:DB8:0::1]": "2001:db8::1", "2001:db8::1": "2001:db8::1", "[2001:db8::1%eth0]": "", "[2001:db8::1": "",
	"203.0.113.07": "", "203.0.113": "", "3405803783": "", "0xcb007107": "", "203.0.113.0X7": "", "203.0.113.256": "",
	"203.0.113.7.test": "203.0.113.7.test", "a.0xg": "a.0xg",
}

func TestParseHost(t *testing.T) {
	for raw, want := range hostSpellings {
		host, err := ParseHost(raw)
		Equal(t, "the spelling of "+raw, host.String(), want)
		Equal(t, "refusal of "+raw, err != nil, want == "")
	}
}

func TestParseAuthority(t *testing.T) {
	for raw, want := range map[string]string{
		"API.test": "api.test:0", "api.test.:443": "api.test:443", "api.test:65535": "api.test:65535",
		"api.test:65536": "", "api.test:0": "", "api.test:": "", "api.test:+80": "", "api.test:80:80": "", ":80": "",
		"[2001:db8::1]:443": "[2001:db8::1]:443", "[2001:db8::1]": "[2001:db8::1]:0", "[2001:db8::1]443": "",
		"203.0.113.7:80": "203.0.113.7:80", "user@api.test:80": "",
	} {
		got := ""
		if host, port, err := ParseAuthority(raw); err == nil {
			got = Target{host, port}.String()
		}
		Equal(t, raw, got, want)
	}
}

func FuzzParseHost(f *testing.F) {
	for raw := range hostSpellings {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		host, err := ParseHost(raw)
		if err != nil {
			Equal(t, "a refused host", host, Host{})
			return
		}
		spellings := []string{host.String(), strings.ToUpper(host.String()), "[" + host.String() + "]"}
		if name := host.Name(); name != "" {
			Equal(t, "the odd characters", strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_."), "")
			if _, err := netip.ParseAddr(name); err == nil {
				t.Errorf("the name %q is an address", name)
			}
			// If two names decoded alike, one of them would fail to come back.
			decoded := Must(idna.Punycode.ToUnicode(name))(t)
			spellings = append(spellings, name+".", strings.ReplaceAll(name, ".", "。"), decoded)
		}
		for _, spelling := range spellings {
			Equal(t, "the host of "+spelling, Must(ParseHost(spelling))(t), host)
		}
	})
}
