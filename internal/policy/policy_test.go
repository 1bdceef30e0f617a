package policy

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestDecide(t *testing.T) {
	for _, c := range []struct{ policy, allowed, denied string }{
		{"", "", "a.test:443 203.0.113.7:80"},
		{"a.test", "a.test:80 A.TEST.:443", "a.test:22 b.a.test:443 ba.test:443 a.test.b:443 203.0.113.7:443"},
		{"a.test:22", "a.test:22", "a.test:80 a.test:443"},
		{"*.a.test", "b.a.test:443 c.b.a.test:80", "a.test:443 ba.test:443 b.a.test:22"},
		{"bücher.test", "xn--bcher-kva.test:443", "bucher.test:443"},
		{"203.0.113.0/25", "203.0.113.0:1 203.0.113.127:22 [::ffff:203.0.113.7]:22", "203.0.113.128:22 a.test:22 [64:ff9b::203.0.113.7]:22"},
		{"2001:db8::/64:5432", "[2001:db8::1]:5432", "[2001:db8::1]:5433 [2001:db8:0:1::]:5432"},
		{"*:22", "a.test:22 203.0.113.7:22", "a.test:443"},
		{"* ! a.test", "b.a.test:22 b.test:443", "a.test:22 ａ。TEST:443"},
		{"* ! a.test:22", "a.test:23", "a.test:22"},
		{"* ! https://a.test/", "b.test:80", "a.test:443 a.test:80"},
		{"a.test; b.a.test ! *.a.test", "a.test:443", "b.a.test:443"},
		{"* ! 203.0.113.7", "203.0.113.8:80 [64:ff9b::203.0.113.8]:80", "203.0.113.7:80 [64:ff9b::203.0.113.7]:80 [2002:cb00:7107::1]:80"},
		{"a.test; b.test | a.test; c.test", "a.test:443", "b.test:443 c.test:443"},
		{"* | *.test | *:443", "a.test:443", "a.test:80 a.example:443"},
		{"a.test; b.test | | ! b.test", "a.test:443", "b.test:443 c.test:443"},
	} {
		p := compile(t, c.policy)
		for target := range strings.FieldsSeq(c.allowed) {
			Equal(t, c.policy+" denying "+target, p.Decide(at(target)).Action == Deny, false)
		}
		for target := range strings.FieldsSeq(c.denied) {
			Equal(t, c.policy+" for "+target, p.Decide(at(target)).Action, Deny)
		}
	}
	Equal(t, "the zero host", compile(t, "*").Decide(Target{Port: 443}).Action, Deny)
}

func TestAnEmptyCeilingAllowsNothing(t *testing.T) {
	for want, ceiling := range map[Action]*api.Ceiling{Deny: {Allow: []api.Rule{}}, Pass: {}} {
		Equal(t, "the action", Must(New(list("*"), nil, nil, ceiling))(t).Decide(at("a.test:443")).Action, want)
	}
}

func TestHowATargetIsAllowed(t *testing.T) {
	for _, c := range []struct {
		policy, target string
		want           Verdict
	}{
		{"*", "a.test:443", Verdict{Action: Pass, Raw: true, Blind: true}},
		{"* GET", "a.test:22", Verdict{Action: Inspect}},
		{"* ! a.test POST", "a.test:22", Verdict{Action: Inspect}},
		{"*; a.test", "a.test:443", Verdict{Action: Inspect, Basis: ByName, Named: true}},
		{"*; *.test", "a.test:443", Verdict{Action: Inspect, Basis: ByWildcard, Named: true}},
		{"a.test:22", "a.test:22", Verdict{Action: Inspect, Basis: ByName, Named: true, Raw: true}},
		{"a.test:22 GET", "a.test:22", Verdict{Action: Inspect, Basis: ByName, Named: true}},
		{"a.test passthrough", "a.test:443", Verdict{Action: Pass, Basis: ByName, Named: true, Exempt: true}},
		{"a.test passthrough | a.test GET", "a.test:443", Verdict{Action: Inspect, Basis: ByName, Named: true, Exempt: true}},
		{"a.test | a.test passthrough", "a.test:443", Verdict{Action: Inspect, Basis: ByName, Named: true}},
		{"a.test | *", "a.test:443", Verdict{Action: Inspect, Basis: ByName}},
		{"a.test | ! b.test", "a.test:443", Verdict{Action: Inspect, Basis: ByName, Named: true}},
		{"10.0.0.0/8", "10.0.0.1:443", Verdict{Action: Pass, Basis: ByAddress, Named: true, Raw: true, Blind: true}},
		{"0.0.0.0/0", "10.0.0.1:443", Verdict{Action: Pass, Basis: ByAddress, Raw: true, Blind: true}},
	} {
		got := compile(t, c.policy).Decide(at(c.target))
		got.Rule = ""
		Equal(t, c.policy, got, c.want)
	}
}

func TestRefusalsNameTheirRule(t *testing.T) {
	for policy, want := range map[string]string{
		"b.test":       "the sandbox's policy does not allow a.test:443",
		"* | ! *.TEST": `the project's ceiling denies "*.test"`,
		"* | | b.test": "the organisation's ceiling does not allow a.test:443",
	} {
		Equal(t, policy, compile(t, policy).Decide(at("a.test:443")).Rule, want)
	}
}

func TestRefusesRequest(t *testing.T) {
	for _, c := range []struct{ policy, allowed, denied, reason string }{
		{"a.test GET", "GET /", "POST /", `allows only "GET a.test"`},
		{"a.test GET", "GET /", "get /", "allows only"},
		{"*; *.test; a.test GET", "GET /", "POST /", "allows only"},
		{"a.test GET /a; a.test POST /b", "POST /b", "POST /a", "and 1 more"},
		{"a.test /a/*", "GET /a/b", "GET /a/../b", "dot segments"},
		{"a.test ! a.test POST /a", "GET /a", "post /A/b", `denies "POST a.test /a"`},
		{"a.test ! * DELETE", "GET /a/../b", "DELETE /", "denies"},
		{"a.test | *.test GET", "GET /", "POST /", "the project's ceiling"},
		{"a.test | | ! a.test /a", "GET /b", "GET /a", "the organisation's ceiling"},
	} {
		refusal := func(request string) string {
			method, path, _ := strings.Cut(request, " ")
			return compile(t, c.policy).RefusesRequest(at("a.test:443"), NewRequest(method, path))
		}
		Equal(t, c.policy+" for "+c.allowed, refusal(c.allowed), "")
		Contains(t, c.policy+" for "+c.denied, refusal(c.denied), c.reason)
	}
}

func TestRoute(t *testing.T) {
	const address, name, nowhere = "203.0.113.7:443", "a.test:443", ""
	for _, c := range []struct{ policy, dialled, want string }{
		{"a.test", address, name}, {"a.test", "b.test:443", name}, {"b.test", "b.test:443", nowhere},
		{"*", address, name}, {"* ! a.test", address, nowhere},
		{"203.0.113.7", address, address}, {"203.0.113.8", address, nowhere}, {"*; 203.0.113.7", address, address},
		{"203.0.113.7; a.test GET", address, name},
		{"203.0.113.7 ! a.test", address, nowhere}, {"203.0.113.7 ! a.test POST", address, nowhere}, {"203.0.113.7 ! b.test", address, address},
		{"203.0.113.7 | ! a.test", address, nowhere}, {"203.0.113.7 | a.test", address, nowhere},
		// An address is no way around a ceiling's limits on a name.
		{"203.0.113.7 | *; a.test GET", address, nowhere}, {"203.0.113.7; * | *; a.test GET", address, name},
		{"203.0.113.7 | *; a.test", address, address}, {"203.0.113.7 | *; b.test GET", address, address},
		// An alias that the gateway has forgotten is followed by its name.
		{"*; 0.0.0.0/0", address, address}, {"*; 0.0.0.0/0", "198.18.0.7:443", name}, {"198.18.0.0/15", "198.18.0.7:443", "198.18.0.7:443"},
	} {
		got := nowhere
		if target, verdict := compile(t, c.policy).Route(at(c.dialled), at(name).Host); verdict.Action != Deny {
			got = target.String()
		}
		Equal(t, "the route under "+c.policy, got, c.want)
	}
}

func TestRefusesAddress(t *testing.T) {
	for policy, want := range map[string]bool{
		"a.test": false, "a.test ! 203.0.113.0/24": true, "a.test ! 192.0.2.0/24": false, "a.test ! * POST": false,
		"a.test | ! 203.0.113.7:443": true, "a.test | ! 203.0.113.7:80": false,
	} {
		for _, address := range []string{"203.0.113.7:443", "[::ffff:203.0.113.7]:443", "[64:ff9b::203.0.113.7]:443"} {
			Equal(t, policy+" refusing "+address, compile(t, policy).RefusesAddress(netip.MustParseAddrPort(address)) != "", want)
		}
	}
}

func TestARangeAdmitsNamesOnlyIfItSaysSo(t *testing.T) {
	const inside, outside, unknown = "203.0.113.127", "203.0.113.128", ""
	for _, c := range []struct {
		policy, target, address string
		want                    bool
	}{
		{"203.0.113.0/25 by_name", "a.test:22", inside, true},
		{"203.0.113.0/25 by_name", "a.test:22", "::ffff:" + inside, true},
		{"203.0.113.0/25 by_name", "a.test:22", outside, false},
		{"203.0.113.0/25 by_name", "a.test:22", unknown, false},
		{"203.0.113.0/25", "a.test:22", inside, false},
		{"203.0.113.0/25 by_name; " + outside, "a.test:22", outside, false},
		{"203.0.113.0/25:22 by_name", "a.test:22", inside, true},
		{"203.0.113.0/25:22 by_name; " + outside + " by_name", "a.test:23", inside, false},
		{"203.0.113.0/25 by_name; a.test", "a.test:443", outside, true},
		{"203.0.113.0/25 by_name; a.test", "a.test:22", outside, false},
		{"203.0.113.0/25 by_name ! a.test", "a.test:22", inside, false},
		{"203.0.113.0/25 by_name | b.test", "a.test:443", inside, false},
		{"a.test | 203.0.113.0/25 by_name", "a.test:443", inside, true},
		{"a.test | 203.0.113.0/25 by_name", "a.test:443", outside, false},
	} {
		p, target := compile(t, c.policy), at(c.target)
		address, _ := netip.ParseAddr(c.address)
		Equal(t, c.policy+" admitting "+c.target+" at "+c.address, p.Decide(target).Action != Deny && p.RefusesResolution(target, address) == "", c.want)
	}
	Equal(t, "a name naming a private host", compile(t, "10.0.0.0/8 by_name").Decide(at("a.test:80")).Named, false)
	for _, lists := range [][2]string{{"a.test by_name", ""}, {"* by_name", ""}, {"", "203.0.113.7 by_name"}} {
		_, err := New(list(lists[0]), list(lists[1]), nil, nil)
		Contains(t, "the refusal", fmt.Sprint(err), "by_name")
	}
}

func TestDecideUDP(t *testing.T) {
	decide := func(policy string) Verdict {
		return compile(t, policy).DecideUDP(at("a.test").Host, netip.MustParseAddrPort("203.0.113.7:123"))
	}
	for policy, want := range map[string]Action{
		"": Deny, "*": Deny, "a.test:123": Deny, "203.0.113.7": Pass, "*; 203.0.113.0/24:123": Pass, "203.0.113.7:124": Deny,
		"203.0.113.7 ! a.test": Deny, "203.0.113.7 ! b.test": Pass, "203.0.113.0/24 | ! 203.0.113.7": Deny,
		"203.0.113.7 | *": Deny, "203.0.113.7 | 0.0.0.0/0": Pass, "203.0.113.7 | ! b.test": Pass,
	} {
		Equal(t, policy, decide(policy).Action, want)
	}
	Equal(t, "an address naming the host", decide("203.0.113.7").Named, true)
	Equal(t, "0.0.0.0/0 naming the host", decide("0.0.0.0/0").Named, false)
}

func TestDecideLookup(t *testing.T) {
	host := at("a.test").Host
	for policy, want := range map[string]Basis{
		"*": ByStar, "*; *.test": ByWildcard, "*.test; a.test:22": ByName, "* | *.test": ByWildcard, "a.test:22 | *": ByName,
		"a.test ! a.test:80": ByName, "a.test ! a.test POST": ByName, "*; a.test:22 ! *:22": ByStar, "* | ! *:80; *:443": ByStar,
		"203.0.113.7 by_name": ByStar,
	} {
		Equal(t, policy, compile(t, policy).DecideLookup(host), Verdict{Action: Pass, Basis: want})
	}
	for policy, reason := range map[string]string{
		"": "does not allow a.test", "*.a.test": "does not allow", "0.0.0.0/0": "does not allow", "* | b.test": "ceiling does not allow",
		"* ! a.test": `denies "a.test"`, "a.test ! *:80; *:443": "denies", "* | ! *.test": "ceiling denies",
		// Each layer leaves some port open, but not the same one.
		"*.test | ! *:80; *:443": "ceiling denies", "*.test:22 | *.test": "does not allow", "* ! *:22 | *:22": "denies",
	} {
		verdict := compile(t, policy).DecideLookup(host)
		Equal(t, policy, verdict.Action, Deny)
		Contains(t, policy, verdict.Rule, reason)
	}
}
