package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"

	consul "github.com/hashicorp/consul/api"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

type meta = map[string]string

func entry(host, status string, described meta, tags ...string) *consul.ServiceEntry {
	described[hostapi.MetaHost] = host
	return &consul.ServiceEntry{Service: &consul.AgentService{Meta: described, Tags: tags}, Checks: consul.HealthChecks{{Status: status}}}
}

func TestWarmHostsTakeTurns(t *testing.T) {
	share := func(pool, host, status, warm string) *consul.ServiceEntry {
		return entry(host, status, meta{hostapi.MetaPool: pool, hostapi.MetaWarm: warm, hostapi.MetaStarting: "1"})
	}
	var f Fleet
	f.pools.Store(newSpreads([]*consul.ServiceEntry{
		share("p", "a", "passing", "1"), share("p", "b", "passing", "3"), share("p", "c", "passing", "2"),
		share("p", "cold", "passing", "0"), share("p", "sick", "critical", "9"), share("empty", "cold", "passing", "0"),
	}))
	Equal(t, "the picks", fmt.Sprint(f.Pick("p", 1), f.Pick("p", 1), f.Pick("p", 2), f.Pick("p", 9)),
		"[{b 3 1}] [{c 2 1}] [{a 1 1} {b 3 1}] [{c 2 1} {a 1 1} {b 3 1}]")
	Equal(t, "the picks with none warm, and with no host", fmt.Sprint(f.Pick("empty", 3), f.Pick("unknown", 3)), "[{cold 0 1}] []")
	Equal(t, "the total", f.Total("p"), Capacity{Warm: 6, Starting: 4})
}

func TestTheRosterSumsUpItsHosts(t *testing.T) {
	host := func(name, class, shared, memory, template string) *consul.ServiceEntry {
		return entry(name, "passing", meta{hostapi.MetaClass: class, hostapi.MetaSharedStore: shared, hostapi.MetaMemoryMB: memory}, hostapi.TemplateTag+template)
	}
	a, b, odd := host("a", "x", "true", "1", "t"), host("b", "x", "true", "2", "t"), host("ab", "y", "false", "3", "s")
	for want, entries := range map[string][]*consul.ServiceEntry{
		`[] [] 0 "" false`: nil, `[a b] [t] 2 "x" true`: {b, a}, `[a ab b] [s t] 3 "" false`: {b, odd, a},
	} {
		r := newRoster(entries)
		Equal(t, "the roster", fmt.Sprintf("%v %v %d %q %v", r.Names, r.Templates, r.LargestMB, r.Class, r.SharedStore), want)
	}
}

func TestWorkOnAHostFollowsWhatConsulSaysOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f Fleet
		news := make(chan string, 9)
		go f.EachHost(t.Context(), func(ctx context.Context, host Host) {
			news <- fmt.Sprint("begin ", host.Name, " ", host.Healthy)
			<-ctx.Done()
			news <- fmt.Sprint("end ", host.Name, " ", host.Healthy)
		})
		say := func(want string, entries ...*consul.ServiceEntry) {
			t.Helper()
			f.roster.Store(newRoster(entries))
			f.Changed.Flash()
			got := map[string]bool{}
			for synctest.Wait(); len(news) > 0; {
				got[<-news] = true
			}
			Equal(t, "what happened", fmt.Sprint(slices.Sorted(maps.Keys(got))), want)
		}
		say("[begin a true begin b false]", entry("a", "passing", meta{}), entry("b", "critical", meta{}))
		say("[begin b true end b false]", entry("a", "passing", meta{}), entry("b", "passing", meta{}))
		say("[end a true]", entry("b", "passing", meta{}))
	})
}
