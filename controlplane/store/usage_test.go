package store

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// longAgo is an hour before a month ends.
var longAgo = time.Date(2024, 2, 29, 23, 0, 0, 0, time.UTC)

// backdate gives the changes that have just been made a time of the test's choosing.
func (y tenancy) backdate(at time.Time) {
	Check(y, y.exec(y.Context(), `UPDATE usage_changes SET at = $2 WHERE project_id = $1 AND at > now() - interval '1 day'`, y.Identity.Project, at))
}

func (y tenancy) between(tenant Tenant, bounds ...time.Time) []api.Period {
	return Must(y.UsageBetween(y.Context(), tenant, func(time.Time) ([]time.Time, error) { return bounds, nil }))(y)
}

func (y tenancy) sized(vcpus, memoryMB int) Sandbox {
	shape := task.Shape{Resources: api.Resources{VCPUs: vcpus, MemoryMB: memoryMB}}
	return Must(y.InsertSandbox(y.Context(), Sandbox{ID: NewID("s"), Project: y.Identity.Project, Shape: shape, Host: "host"}, Attempt{}, nil))(y)
}

func TestUsageFollowsASandboxsLife(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	// Half an hour off, so that the server's own hours would show.
	y, ctx := newTenancy(t, openStore(t, url+"&timezone=Asia/Kolkata")), t.Context()
	minute := func(n time.Duration) { y.backdate(longAgo.Add(n * time.Minute)) }
	row := y.sized(1, 512)
	minute(10)
	row = y.place(row)
	minute(50)
	row = y.suspend(row, Plan{Wake: &Wake{}}, 1000)
	minute(70)
	row.Shape.Resources = api.Resources{VCPUs: 4, MemoryMB: 2048}
	row = Must(y.restore(row))(t)
	minute(80)
	Check(t, y.FoldTallies(ctx))
	y.place(row)
	minute(90)
	Must(y.MarkDeleting(ctx, row.ID, ""))(t)
	minute(195)
	Check(t, y.MarkDeleted(ctx, row.ID))
	Must(y.DoomUnreferenced(ctx, 0))(t)
	minute(200)
	Check(t, y.exec(ctx, `UPDATE api_keys SET revoked_at = now() WHERE id = $1`, y.KeyID))
	Check(t, y.DeleteTenant(ctx, y.Identity.Tenant, "test"))
	Check(t, y.exec(ctx, `DELETE FROM sandboxes WHERE id = $1`, row.ID))

	hour := func(n time.Duration) time.Time { return longAgo.Add(n * time.Hour) }
	want := []api.Period{
		{Start: hour(0), SandboxSeconds: 600, VCPUSeconds: 600, MemoryMBSeconds: 600 * 512},
		{Start: hour(1), SandboxSeconds: 600 + 1800, VCPUSeconds: 600 + 1800*4, MemoryMBSeconds: 600*512 + 1800*2048, StoredByteSeconds: 3000 * 1000},
		{Start: hour(2), SandboxSeconds: 3600, VCPUSeconds: 3600 * 4, MemoryMBSeconds: 3600 * 2048, StoredByteSeconds: 3600 * 1000},
		{Start: hour(3), SandboxSeconds: 900, VCPUSeconds: 900 * 4, MemoryMBSeconds: 900 * 2048, StoredByteSeconds: 1200 * 1000},
		{Start: hour(4)},
	}
	for _, when := range []string{"before", "after"} {
		Equal(t, "the hours "+when+" a fold", fmt.Sprint(y.between(y.Identity.Tenant, hour(0), hour(1), hour(2), hour(3), hour(4), hour(5))), fmt.Sprint(want))
		Check(t, y.FoldTallies(ctx))
	}
	stranger := newTenancy(t, y.Store)
	Equal(t, "another tenant's usage", y.between(Tenant{Org: stranger.Org}, hour(0), hour(5))[0], api.Period{Start: hour(0)})
}

func TestOnlyTimeWithAVMIsUsage(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	s, ctx := openStore(t, url), t.Context()
	for name, c := range map[string]struct {
		plan Plan
		want float64
	}{
		"parked":                         {Plan{ParkedAt: longAgo.Add(10 * time.Minute)}, 600},
		"parked by a clock that is slow": {Plan{ParkedAt: longAgo.Add(-time.Hour)}, 0},
	} {
		y := newTenancy(t, s)
		row := y.place(y.sized(1, 128))
		y.backdate(longAgo)
		Check(t, y.exec(ctx, `UPDATE sandbox_events SET at = $2 WHERE sandbox_id = $1`, row.ID, longAgo))
		Check(t, y.FoldTallies(ctx))
		Must(y.BeginStep(ctx, row, api.StateSuspending, "", c.plan, ""))(t)
		Equal(t, "the seconds of one "+name, y.between(y.Identity.Tenant, longAgo.Add(-2*time.Hour), longAgo.AddDate(50, 0, 0))[0].SandboxSeconds, c.want)
	}

	y := newTenancy(t, s)
	row := y.place(y.sized(1, 128))
	Check(t, y.MarkFailed(ctx, Placement{Sandbox: row.Ref(), State: row.State}, "its host was lost"))
	Must(y.BeginStep(ctx, Must(s.Sandbox(ctx, row.ID))(t), api.StateSuspending, "", Plan{Before: api.StateFailed}, ""))(t)
	next := time.Now().UTC().Truncate(time.Hour).Add(2 * time.Hour)
	Equal(t, "an hour of waiting to be rescued", y.between(y.Identity.Tenant, next, next.Add(time.Hour))[0].SandboxSeconds, 0)
}

func TestUsageBeginsWithWhatIsThereAndSurvivesRacingFolds(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	ctx := t.Context()
	y := newTenancy(t, migratedTo(t, url, 14))
	y.place(y.sized(2, 256))
	y.suspend(y.place(y.sized(1, 128)), Plan{}, 700)
	Must(y.CreateVolume(ctx, y.Identity.Project, "volume", 16, Attempt{}))(t)
	build := Must(y.InsertBuild(ctx, Build{ID: NewID("b"), Tenant: y.Identity.Tenant}, 9, Attempt{}))(t)
	log := func() { Check(t, y.exec(ctx, `UPDATE builds SET log_bytes = log_bytes + 30 WHERE id = $1`, build.ID)) }
	log()

	y.Store = openStore(t, url)
	// An hour that is yet to come shows what is being counted now.
	next := time.Now().UTC().Truncate(time.Hour).Add(2 * time.Hour)
	counting := func(what string, sandboxes, vcpus, memoryMB float64) {
		Equal(t, what, y.between(y.Identity.Tenant, next, next.Add(time.Hour))[0], api.Period{
			Start: next, SandboxSeconds: sandboxes * 3600, VCPUSeconds: vcpus * 3600, MemoryMBSeconds: memoryMB * 3600, StoredByteSeconds: float64(y.usage().StoredBytes * 3600),
		})
	}
	Equal(t, "the stored bytes that the quota counts", y.usage().StoredBytes, 700+16<<20+30)
	counting("an hour after the migration", 1, 2, 256)
	race(t, 24, "", func(i int) error {
		if i%2 == 0 {
			return y.foldUsage(ctx)
		}
		log()
		if row := y.place(y.sized(1, 100)); i%4 == 1 {
			y.suspend(row, Plan{}, 5)
		}
		return nil
	})
	counting("an hour after the race", 7, 8, 856)
	Check(t, y.FoldTallies(ctx))
	counting("an hour after a fold", 7, 8, 856)
	Equal(t, "the changes left", len(Must(all[struct{}](ctx, y.db, `SELECT FROM usage_changes`))(t)), 0)
}

// span is the model: something that counted at a steady rate for a while.
type span struct {
	project  ProjectID
	from, to time.Time
	rate     [4]float64
}

func TestUsageAgreesWithAModel(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	s := openStore(t, url)
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkUsageModel(t, s, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func checkUsageModel(t *testing.T, s *Store, random *rand.Rand) {
	one, ctx := newTenancy(t, s), t.Context()
	projects, now := []tenancy{one, one.project("two")}, longAgo
	var spans []*span
	open := map[string]*span{}
	count := func(y tenancy, id string, rate [4]float64) {
		if last := open[id]; last != nil {
			last.to = now
		}
		open[id] = &span{project: y.Identity.Project, from: now, to: longAgo.AddDate(1, 0, 0), rate: rate}
		spans = append(spans, open[id])
	}
	states := []api.State{"creating", "running", "pausing", "paused", "waking", "suspending", "suspended", "restoring", "failed", "deleting", "deleted"}
	var sandboxes [6]string
	for range 80 {
		gap := []time.Duration{0, time.Second, time.Hour, 9 * time.Hour}[random.IntN(4)]
		if now = now.Add(time.Duration(random.Float64() * float64(gap))).Truncate(time.Microsecond); random.IntN(8) == 0 {
			now = now.Truncate(time.Hour).Add(time.Hour)
		}
		i := random.IntN(len(sandboxes))
		y := projects[i%2]
		if volume := fmt.Sprint(y.organisation, i); random.IntN(4) == 0 {
			sizeMB := random.IntN(3) * random.IntN(1<<20)
			Check(t, s.exec(ctx, `DELETE FROM volumes WHERE id = $1`, volume))
			Check(t, s.exec(ctx, `INSERT INTO volumes (id, project_id, name, size_mb) SELECT $1, $2, $1, $3 WHERE $3 > 0`, volume, y.Identity.Project, sizeMB))
			count(y, volume, [4]float64{3: float64(sizeMB << 20)})
		} else {
			if sandboxes[i] == "" {
				sandboxes[i] = y.sized(1, 1).ID
			}
			state, size, rate := states[random.IntN(len(states))], api.Resources{VCPUs: 1 + random.IntN(2), MemoryMB: 128 << random.IntN(2)}, [4]float64{}
			Check(t, s.exec(ctx, `UPDATE sandboxes SET state = $2, shape = $3 WHERE id = $1`, sandboxes[i], state, task.Shape{Resources: size}))
			if state.HasVM() {
				rate = [4]float64{1, float64(size.VCPUs), float64(size.MemoryMB)}
			}
			count(y, sandboxes[i], rate)
		}
		if y.backdate(now); random.IntN(6) == 0 {
			Check(t, s.foldUsage(ctx))
		}

		// Any hours, some from before the first change, and half of the time up to this instant.
		present := now.Add(time.Duration(1+random.IntN(2)*random.IntN(3e6)) * time.Millisecond)
		bounds := []time.Time{longAgo.Add(-time.Hour)}
		for range 1 + random.IntN(6) {
			bounds = append(bounds, longAgo.Add(time.Duration(random.Int64N(int64(present.Sub(longAgo))))).Truncate(time.Hour))
		}
		if random.IntN(2) == 0 {
			bounds = append(bounds, present)
		}
		slices.SortFunc(bounds, time.Time.Compare)
		bounds = slices.Compact(bounds)[random.IntN(2):]
		tenant := Tenant{Org: y.Org, Project: y.Identity.Project * ProjectID(random.IntN(2))}
		periods := y.between(tenant, bounds...)
		Equal(t, "the periods", len(periods), len(bounds)-1)
		for i, got := range periods {
			want := modelled(spans, tenant.Project, bounds[i], bounds[i+1])
			for meter, value := range []float64{got.SandboxSeconds, got.VCPUSeconds, got.MemoryMBSeconds, got.StoredByteSeconds} {
				if got.Start != bounds[i] || math.Abs(value-want[meter]) > want[meter]*1e-12 {
					t.Fatalf("from %v to %v the usage is %+v, want %v", bounds[i], bounds[i+1], got, want)
				}
			}
		}
	}
}

func modelled(spans []*span, project ProjectID, from, to time.Time) (sums [4]float64) {
	for _, s := range spans {
		if project != 0 && project != s.project {
			continue
		}
		seconds := float64(max(0, min(s.to.UnixMicro(), to.UnixMicro())-max(s.from.UnixMicro(), from.UnixMicro()))) / 1e6
		for meter, rate := range s.rate {
			sums[meter] += rate * seconds
		}
	}
	return sums
}
