package policy

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// TestMain fixes rapid's seed, so that a failure repeats. Flags still override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// The world is small, so that rules overlap often and every case in it can be tried.
var (
	someHosts = []Host{at("a.test").Host, at("b.a.test").Host, at("c.example").Host, at("203.0.113.7").Host, at("192.0.2.1").Host}
	somePorts = []uint16{22, 80, 443, 9999}

	someRule = rapid.Custom(func(t *rapid.T) api.Rule {
		host := rapid.SampledFrom([]string{"*", "*.test", "a.test", "*.a.test", "b.a.test", "203.0.113.7", "203.0.113.0/24", "0.0.0.0/0"}).Draw(t, "host")
		entry := host + rapid.SampledFrom([]string{"", "", ":22", ":80", ":443"}).Draw(t, "port")
		if host[0] != '0' && host[0] != '2' {
			entry += rapid.SampledFrom([]string{"", "", " GET", " /a/*", " passthrough", " inspect"}).Draw(t, "limit")
		} else if rapid.Bool().Draw(t, "by_name") {
			entry += " by_name"
		}
		return list(entry)[0]
	})
	someAllows = rapid.SliceOfN(someRule, 1, 4)
	someDeny   = someRule.Filter(func(r api.Rule) bool { return r.TLS == "" && !r.ByName })
	someLayer  = rapid.Custom(func(t *rapid.T) *api.Ceiling {
		return &api.Ceiling{
			Allow: rapid.OneOf(someAllows, rapid.Just[[]api.Rule](nil)).Draw(t, "allow"),
			Deny:  rapid.SliceOfN(someDeny, 0, 1).Draw(t, "deny"),
		}
	})
)

// reach lists all that a guest can do under p.
func reach(p *Policy) map[string]bool {
	can := map[string]bool{}
	note := func(allowed bool, what ...any) {
		if allowed {
			can[fmt.Sprintln(what...)] = true
		}
	}
	requests := map[string]Request{"GET /a/b": NewRequest("GET", "/a/b"), "POST /a/b": NewRequest("POST", "/a/b"), "GET /c": NewRequest("GET", "/c")}
	connect := func(to Target, v Verdict) {
		if v.Action == Deny {
			return
		}
		note(true, "connect", to)
		for _, resolved := range someHosts[3:] {
			note(p.RefusesResolution(to, resolved.address) == "", "connect", to, "at", resolved)
		}
		note(v.Action == Pass, "unread", to)
		note(v.Raw, "raw", to)
		note(v.Blind, "blind", to)
		note(v.Named, "private", to)
		for text, request := range requests {
			note(v.Action == Pass || v.Raw || p.RefusesRequest(to, request) == "", text, to)
		}
	}
	for _, host := range someHosts {
		note(p.DecideLookup(host).Action != Deny, "look up", host)
		for _, port := range somePorts {
			dialled, address := Target{host, port}, netip.AddrPortFrom(netip.MustParseAddr("203.0.113.7"), port)
			connect(dialled, p.Decide(dialled))
			connect(p.Route(dialled, someHosts[0]))
			note(p.RefusesAddress(address) == "", "resolve to", address)
			note(p.DecideUDP(host, address).Action != Deny, "udp", dialled)
		}
	}
	return can
}

func TestTighteningNeverAllowsMore(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		allow, deny := someAllows.Draw(r, "allow"), rapid.SliceOfN(someDeny, 0, 1).Draw(r, "deny")
		project, org, extra := someLayer.Draw(r, "project"), someLayer.Draw(r, "org"), someDeny.Draw(r, "extra")
		before := reach(Must(New(allow, deny, project, nil))(t))
		for change, p := range map[string]*Policy{
			"a deny":            Must(New(allow, append(deny, extra), project, nil))(t),
			"a deny in ceiling": Must(New(allow, deny, &api.Ceiling{Allow: project.Allow, Deny: append(project.Deny, extra)}, nil))(t),
			"a ceiling":         Must(New(allow, deny, project, org))(t),
		} {
			for what := range reach(p) {
				if !before[what] {
					r.Fatalf("adding %s allows: %s", change, what)
				}
			}
		}
	})
}

func TestASandboxStaysWithinItsCeiling(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		ceiling := &api.Ceiling{Allow: someAllows.Draw(r, "ceiling"), Deny: rapid.SliceOfN(someDeny, 0, 1).Draw(r, "deny")}
		most := reach(Must(New(ceiling.Allow, ceiling.Deny, nil, nil))(t))
		for what := range reach(Must(New(someAllows.Draw(r, "allow"), nil, ceiling, nil))(t)) {
			if !most[what] {
				r.Fatalf("the sandbox exceeds its ceiling: %s", what)
			}
		}
	})
}

func TestANameIsLookedUpOnlyIfSomePortIsAllowed(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		own := someLayer.Draw(r, "sandbox")
		p := Must(New(own.Allow, own.Deny, someLayer.Draw(r, "project"), someLayer.Draw(r, "org")))(t)
		for _, host := range someHosts {
			want := slices.ContainsFunc(somePorts, func(port uint16) bool { return p.Decide(Target{host, port}).Action != Deny })
			if got := p.DecideLookup(host); (got.Action != Deny) != want {
				r.Fatalf("the lookup of %s gets %+v", host, got)
			}
		}
	})
}
