package e2b

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/policy"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func policyOf(t *testing.T, lists api.E2BLists, ceiling *api.Ceiling) *policy.Policy {
	t.Helper()
	allow, deny, err := translateLists(lists)
	Check(t, err)
	return Must(policy.New(allow, deny, ceiling, nil))(t)
}

// reaches judges "HOST:PORT", or "NAME:PORT=ADDRESS" for a name that resolves there, as a dial does.
// A private address counts as one that the operator has opened.
func reaches(t *testing.T, p *policy.Policy, destination string) bool {
	authority, resolved, isName := strings.Cut(destination, "=")
	host, port, err := policy.ParseAuthority(authority)
	Check(t, err)
	target, address := policy.Target{Host: host, Port: port}, host.Address()
	if isName {
		address = netip.MustParseAddr(resolved)
	}
	verdict := p.Decide(target)
	return verdict.Action != policy.Deny && p.RefusesResolution(target, address)+p.RefusesAddress(netip.AddrPortFrom(address, port)) == "" &&
		(verdict.Named || policy.Classify(address) == policy.Public)
}

func TestTheListsMeanWhatTheyDoInE2B(t *testing.T) {
	const all = "0.0.0.0/0"
	for _, c := range []struct {
		allow, deny      string
		noInternet       bool
		ceiling          string
		reached, stopped string
	}{
		{reached: "203.0.113.7:22 a.test:22=203.0.113.7 a.test:443=2001:db8::1", stopped: "10.0.0.1:80 a.test:80=10.0.0.1"},
		{noInternet: true, stopped: "203.0.113.7:22 a.test:443=203.0.113.7 a.test:443=2001:db8::1"},
		{deny: all, stopped: "203.0.113.7:22 a.test:443=203.0.113.7 a.test:443=2001:db8::1"},
		{deny: "0.0.0.0/1 128.0.0.0/1", allow: "a.test", reached: "a.test:443=203.0.113.7", stopped: "b.test:443=2001:db8::1"},
		{allow: "10.0.0.0/24", reached: "10.0.0.255:80 203.0.113.7:80", stopped: "10.0.1.0:80"},
		{deny: "203.0.113.7", reached: "203.0.113.6:80 203.0.113.8:80 a.test:80=203.0.113.8", stopped: "203.0.113.7:80 a.test:80=203.0.113.7 a.test:80=2001:db8::1"},
		{deny: "::ffff:203.0.113.7/128", reached: "203.0.113.6:80", stopped: "203.0.113.7:80"},
		{deny: "2001:db8::/64", reached: "203.0.113.7:80 a.test:80=2001:db8:0:1::", stopped: "a.test:80=2001:db8::1"},
		{deny: "203.0.113.99/24", allow: "203.0.113.7", reached: "203.0.113.7:22 a.test:22=203.0.113.7 203.0.114.0:22", stopped: "203.0.113.6:22 203.0.113.8:22 203.0.113.255:22"},
		{deny: "203.0.113.7", allow: "203.0.113.0/24", reached: "203.0.113.7:22 a.test:22=2001:db8::1"},
		{deny: "203.0.113.7", allow: "2001:db8::1 ::1", reached: "a.test:22=2001:db8::1", stopped: "a.test:22=2001:db8::2"},
		{deny: all, allow: "203.0.113.0/25", reached: "203.0.113.127:22", stopped: "203.0.113.128:22 a.test:22=203.0.113.7"},
		{deny: all, allow: all, reached: "203.0.113.7:22 a.test:22=203.0.113.7", stopped: "10.0.0.1:80 a.test:80=10.0.0.1"},
		{deny: all, allow: "203.0.113.7 8.8.8.8", reached: "a.test:22=203.0.113.7", stopped: "a.test:22=203.0.113.8"},
		{deny: all, allow: "A.test. *.b.test", reached: "a.test:80=203.0.113.7 c.b.test:443=203.0.113.7", stopped: "a.test:22=203.0.113.7 b.test:443=203.0.113.7 203.0.113.7:443"},
		{deny: all, allow: "a.test 203.0.113.7 10.0.0.1", reached: "db.test:5432=203.0.113.7 10.0.0.1:80", stopped: "db.test:5432=203.0.113.8 db.test:80=10.0.0.1"},
		{deny: all, allow: "*", reached: "a.test:80=203.0.113.7 a.test:443=203.0.113.7", stopped: "a.test:22=203.0.113.7 a.test:80=10.0.0.1"},
		{noInternet: true, allow: "a.test", reached: "a.test:443=203.0.113.7", stopped: "b.test:443=203.0.113.7"},
		{ceiling: "a.test", reached: "a.test:443=203.0.113.7", stopped: "b.test:443=203.0.113.7 203.0.113.7:443"},
		{ceiling: "a.test", deny: all, allow: "a.test b.test " + all, reached: "a.test:443=203.0.113.7", stopped: "b.test:443=203.0.113.7 c.test:443=203.0.113.7"},
		{ceiling: "*", allow: "10.0.0.1", reached: "203.0.113.7:80", stopped: "10.0.0.1:80"},
	} {
		var ceiling *api.Ceiling
		if c.ceiling != "" {
			ceiling = &api.Ceiling{Allow: api.Hosts(c.ceiling)}
		}
		p := policyOf(t, api.E2BLists{AllowOut: strings.Fields(c.allow), DenyOut: strings.Fields(c.deny), NoInternet: c.noInternet}, ceiling)
		for want, destinations := range map[bool]string{true: c.reached, false: c.stopped} {
			for destination := range strings.FieldsSeq(destinations) {
				Equal(t, fmt.Sprintf("whether %+v reaches %s", c, destination), reaches(t, p, destination), want)
			}
		}
	}
}

func TestAnAllowBeatsADenyAtEveryAddress(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	addressAt := func(last int) netip.Addr { return netip.AddrFrom4([4]byte{203, 0, 113, byte(last)}) }
	someRanges := func() (ranges []string) {
		for range random.IntN(6) {
			ranges = append(ranges, fmt.Sprint(addressAt(random.IntN(256)), "/", 24+random.IntN(9)))
		}
		return ranges
	}
	for range 200 {
		lists := api.E2BLists{AllowOut: someRanges(), DenyOut: someRanges()}
		p := policyOf(t, lists, nil)
		for last := range 256 {
			covers := func(entry string) bool { return netip.MustParsePrefix(entry).Contains(addressAt(last)) }
			want := slices.ContainsFunc(lists.AllowOut, covers) || !slices.ContainsFunc(lists.DenyOut, covers)
			udp := p.DecideUDP(policy.HostAt(addressAt(last)), netip.AddrPortFrom(addressAt(last), 123)).Action != policy.Deny
			if tcp := reaches(t, p, fmt.Sprint(addressAt(last), ":22")); tcp != want || udp != want {
				t.Fatalf("under %+v, TCP and UDP to %s are %v and %v", lists, addressAt(last), tcp, udp)
			}
		}
	}
}

func translationOf(t *testing.T, body string) (headers string, err error) {
	var options egressOptions
	Check(t, json.Unmarshal([]byte(body), &options))
	translated, err := options.translateEgress(nil)
	return fmt.Sprint(translated.Headers), err
}

func TestBadNetworkOptionsNameTheirFault(t *testing.T) {
	scattered := func(count int) string {
		entries := make([]string, count)
		for i := range entries {
			entries[i] = fmt.Sprintf("11.%d.%d.1", i/256, i%256)
		}
		return string(Must(json.Marshal(entries))(t))
	}
	_, err := translationOf(t, `{"allowOut": `+scattered(maxOutEntries)+`, "egressProxy": null}`)
	Check(t, err)
	for body, cause := range map[string]string{
		`{"allowOut": ` + scattered(maxOutEntries+1) + `}`:                           "allowOut has 1001 entries",
		`{"allowOut": ` + scattered(200) + `, "denyOut": ["11.0.0.0/8"]}`:            "over 1024 ranges",
		`{"allowOut": ["a.test"]}`:                                                   "denyOut must have 0.0.0.0/0",
		`{"allowOut": ["a.test"], "denyOut": ["0.0.0.0/1"]}`:                         "denyOut must have 0.0.0.0/0",
		`{"denyOut": ["a.test"]}`:                                                    `not names such as "a.test"`,
		`{"allowOut": ["203.0.113.7", "https://me:hidden@a.test"]}`:                  "allowOut[1] must be",
		`{"allowOut": ["a.test:22"]}`:                                                "allowOut[0] must be",
		`{"denyOut": ["203.0.113.0/33"]}`:                                            "denyOut[0] must be",
		`{"denyOut": ["*.203.0.113.7"]}`:                                             "denyOut[0] must be",
		`{"denyOut": [""]}`:                                                          "denyOut[0] must be",
		`{"egressProxy": {"address": "a.test:1", "password": "hidden"}}`:             "egressProxy",
		`{"dnsServers": []}`:                                                         "dnsServers",
		`{"rules": {"a.test": [{"transform": {"headers": {"X-Key": "********"}}}]}}`: "mask",
	} {
		_, err := translationOf(t, body)
		Contains(t, "the refusal", fmt.Sprint(err), cause)
		Equal(t, "whether it quotes a password", strings.Contains(fmt.Sprint(err), "hidden"), false)
	}
}

func TestAHostsLaterRuleWins(t *testing.T) {
	headers := Must(translationOf(t, `{"rules": {"b.test": [], "a.test": [
		{"transform": {"headers": {"X-A": "1", "X-B": "1"}}}, {}, {"transform": {"headers": {"x-a": "2"}}}]}}`))(t)
	Equal(t, "the headers", headers, "map[a.test:map[X-B:1 x-a:2] b.test:map[]]")
}

func TestAVariableHasAPlaceholderOnlyBesideARule(t *testing.T) {
	hosts := map[string]map[string]string{"a.test": {"Authorization": "Bearer ${e2b.secrets.Sent}"}}
	for value, want := range map[string]bool{
		"${HOME}": true, "${e2b.secrets.sent}": true, "${e2b.secrets.sen}": false, "${e2b.secrets.sent}:${e2b.secrets.other}": false,
	} {
		Equal(t, value, checkPlaceholders(map[string]string{"KEY": value}, hosts) == nil, want)
	}
}

func TestMetadataNamesAUserAndCredentials(t *testing.T) {
	create := api.CreateSandbox{Metadata: map[string]string{credentialsKey: "a,b@user, ,", userIDKey: strings.Repeat("é", maxUserID), "yurts": "x"}}
	Check(t, readMetadata(&create))
	Equal(t, "the credentials and the user", fmt.Sprint(create.Network.Credentials, create.UserID), "[a b@user]"+create.Metadata[userIDKey])
	for key, value := range map[string]string{"yurt.credential": "a", userIDKey: strings.Repeat("é", maxUserID+1)} {
		Contains(t, "the refusal", fmt.Sprint(readMetadata(&api.CreateSandbox{Metadata: map[string]string{key: value}})), key)
	}
}

func TestAPolicyFromYurtsOwnAPIIsDescribed(t *testing.T) {
	for want, network := range map[string]*api.Network{
		"{[] [0.0.0.0/0] map[]} false":                nil,
		"{[] [a.test] map[]} true":                    {Allow: api.Hosts("*"), Deny: api.Hosts("a.test")},
		"{[a.test:22] [0.0.0.0/0 b.test] map[]} true": {Allow: api.Hosts("a.test:22", "b.test"), Deny: api.Hosts("b.test")},
	} {
		Equal(t, "the description", fmt.Sprint(describeEgress(api.Sandbox{Network: network})), want)
	}
}
