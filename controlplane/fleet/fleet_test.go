package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

type meta = map[string]string

func listing(host string, health hostapi.Health, described meta, tags ...string) hostapi.Listing {
	described[hostapi.MetaHost] = host
	return hostapi.Listing{Meta: described, Tags: tags, Health: health}
}

func well(hosts ...string) (listings []hostapi.Listing) {
	for _, host := range hosts {
		listings = append(listings, listing(host, hostapi.Well, meta{}))
	}
	return listings
}

func share(pool, host string, health hostapi.Health, warm string) hostapi.Listing {
	return listing(host, health, meta{hostapi.MetaPool: pool, hostapi.MetaWarm: warm, hostapi.MetaStarting: "1"})
}

func byName(listings []hostapi.Listing) map[string]hostapi.Listing {
	named := map[string]hostapi.Listing{}
	for _, listing := range listings {
		listing.Health = hostapi.Unheard
		named[listing.Meta[hostapi.MetaHost]] = listing
	}
	return named
}

func TestWarmHostsTakeTurns(t *testing.T) {
	var f Fleet
	f.setListed(well("a", "b", "c", "cold", "sick", "silent", "draining", "lost"))
	f.setShares([]hostapi.Listing{
		share("p", "a", hostapi.Well, "1"), share("p", "b", hostapi.Well, "3"), share("p", "c", hostapi.Well, "2"),
		share("p", "cold", hostapi.Well, "0"), share("p", "sick", hostapi.Sick, "9"), share("empty", "cold", hostapi.Well, "0"),
		share("p", "silent", hostapi.Well, "9"), share("p", "draining", hostapi.Well, "9"), share("p", "lost", hostapi.Well, "9"),
	})
	f.SetSilent(map[string]bool{"silent": true})
	f.SetDraining(map[string]bool{"draining": true})
	f.SetRecorded(nil, map[string]bool{"lost": true})
	Equal(t, "the picks", fmt.Sprint(f.Pick("p", 1), f.Pick("p", 1), f.Pick("p", 2), f.Pick("p", 9)),
		"[{b 3 1}] [{c 2 1}] [{a 1 1} {b 3 1}] [{c 2 1} {a 1 1} {b 3 1}]")
	Equal(t, "the picks with none warm, and with no host", fmt.Sprint(f.Pick("empty", 3), f.Pick("unknown", 3)), "[{cold 0 1}] []")
	Equal(t, "the total", f.Total("p"), Capacity{Warm: 6, Starting: 4})
}

func TestHostsThatTheDirectoryCannotSpeakForAreAsked(t *testing.T) {
	var f Fleet
	candidates := func() string { return fmt.Sprint(slices.Sorted(slices.Values(f.Candidates("p", 9)))) }
	f.SetRecorded(byName(well("warm", "cold", "agentless", "unlisted", "lost")), map[string]bool{"lost": true})
	Equal(t, "whether it is loaded before the directory has been tried", f.Loaded(), false)
	f.hear(func(h *hearsay) { h.blind = true })
	Equal(t, "whether it is loaded from the record alone", f.Loaded(), true)
	Equal(t, "the candidates with no directory", candidates(), "[agentless cold unlisted warm]")

	f.setListed(append(well("warm", "cold", "new"), listing("agentless", hostapi.Unheard, meta{})))
	f.setShares([]hostapi.Listing{share("p", "warm", hostapi.Well, "1"), share("p", "cold", hostapi.Well, "0")})
	Equal(t, "the candidates", candidates(), "[agentless unlisted warm]")
	Equal(t, "what the record should add and may drop", fmt.Sprint(f.Roster().Unrecorded, f.Roster().Departed), fmt.Sprint(well("new"), []string{"lost"}))
}

func TestTheRosterSumsUpItsHosts(t *testing.T) {
	host := func(name, class, shared, memory, template string) hostapi.Listing {
		return listing(name, hostapi.Well, meta{hostapi.MetaClass: class, hostapi.MetaSharedStore: shared, hostapi.MetaMemoryMB: memory}, hostapi.TemplateTag+template)
	}
	a, b, odd, lost := host("a", "x", "true", "1", "t"), host("b", "x", "true", "2", "t"), host("ab", "y", "false", "3", "s"), host("lost", "z", "false", "4", "r")
	for want, listings := range map[string][]hostapi.Listing{
		`[] [] 0 "" false`: nil, `[a b] [t] 2 "x" true`: {b, a, lost}, `[a ab b] [s t] 3 "" false`: {b, odd, a},
	} {
		r := newRoster(hearsay{listed: byName(listings), lost: map[string]bool{"lost": true}})
		Equal(t, "the roster", fmt.Sprintf("%v %v %d %q %v", r.Names, r.Templates, r.LargestMB, r.Class, r.SharedStore), want)
	}
}

func TestWorkOnAHostFollowsWhatIsSaidOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f Fleet
		news := make(chan string, 9)
		go f.EachHost(t.Context(), func(ctx context.Context, host Host) {
			news <- fmt.Sprint("begin ", host.Name, " ", host.Healthy)
			<-ctx.Done()
			news <- fmt.Sprint("end ", host.Name, " ", host.Healthy)
		})
		say := func(want string, listings ...hostapi.Listing) {
			t.Helper()
			f.setListed(listings)
			got := map[string]bool{}
			for synctest.Wait(); len(news) > 0; {
				got[<-news] = true
			}
			Equal(t, "what happened", fmt.Sprint(slices.Sorted(maps.Keys(got))), want)
		}
		say("[begin a true begin b false]", append(well("a"), listing("b", hostapi.Sick, meta{}))...)
		say("[begin b true end b false]", well("a", "b")...)
		say("[end a true]", well("b")...)
	})
}
