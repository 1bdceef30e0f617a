package controlplane

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	// statsPoints is about how many steps a window has.
	statsPoints    = 60
	maxStatsWindow = 7 * 24 * time.Hour
)

// PoolStats tells how a pool has served the caller's project, or for an operator every tenant.
func (s *Service) PoolStats(ctx context.Context, caller Caller, name, host string, window time.Duration) (api.PoolStats, error) {
	if err := s.awaitCluster(ctx, clusterPatience); err != nil {
		return api.PoolStats{}, err
	}
	project, err := s.store.ProjectName(ctx, caller.Project)
	if err = cmp.Or(checkText("host", host), err); err != nil {
		return api.PoolStats{}, err
	}
	if p, ok := s.pools.Get(name); !ok || !visible(p, project) {
		return api.PoolStats{}, noSuchPool(name)
	}
	search := stepsUpTo(time.Now(), window)
	if search.Pool, search.Host = name, host; !caller.Role.AtLeast(api.RoleOperator) {
		search.Project = caller.Project
	}
	sums, err := s.store.SumCreates(ctx, search)
	return chart(search, sums), err
}

// stepsUpTo divides a window into steps that stay put as time passes. The last holds now.
func stepsUpTo(now time.Time, window time.Duration) (search store.CreateSearch) {
	search.Span = store.CountSpans[0]
	for _, span := range store.CountSpans {
		if span*statsPoints <= window {
			search.Span = span
		}
	}
	search.Step = max(search.Span, (window / statsPoints).Round(search.Span))
	search.Until = now.UTC().Truncate(search.Step).Add(search.Step)
	search.From = search.Until.Add(-(window + search.Step - 1).Truncate(search.Step))
	return search
}

// expireCreates keeps each span's counts for the longest window that is made of them.
func (s *Service) expireCreates(ctx context.Context) error {
	for i, span := range store.CountSpans {
		longest := maxStatsWindow
		if i+1 < len(store.CountSpans) {
			longest = store.CountSpans[i+1] * statsPoints
		}
		if err := s.store.ExpireCreates(ctx, span, longest+longest/10); err != nil {
			return err
		}
	}
	return nil
}

func chart(search store.CreateSearch, sums []store.CreateSum) api.PoolStats {
	var total histogram
	steps, hosts := make([]histogram, search.Until.Sub(search.From)/search.Step), map[string]histogram{}
	for _, sum := range sums {
		if sum.At != nil {
			i := sum.At.Sub(search.From) / search.Step
			steps[i], total = append(steps[i], sum), append(total, sum)
		} else if sum.Host != "" {
			hosts[sum.Host] = append(hosts[sum.Host], sum)
		}
	}
	stats := api.PoolStats{StepSeconds: int(search.Step.Seconds()), Total: total.point(search.From), Hosts: []api.PoolHostStats{}}
	for i, step := range steps {
		stats.Points = append(stats.Points, step.point(search.From.Add(time.Duration(i)*search.Step)))
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		stats.Hosts = append(stats.Hosts, api.PoolHostStats{Name: name, PoolPoint: hosts[name].point(search.From)})
	}
	return stats
}

// histogram has its quickest bins first.
type histogram []store.CreateSum

func (h histogram) point(at time.Time) api.PoolPoint {
	var all store.CreateCount
	for _, bin := range h {
		all = all.Plus(bin.CreateCount)
	}
	return api.PoolPoint{
		At: at, Creates: all.Creates, Hits: all.Hits, Failures: all.Failures,
		P50MS: h.milliseconds((all.Creates*50 + 99) / 100), P99MS: h.milliseconds((all.Creates*99 + 99) / 100),
	}
}

// milliseconds is how long the create of a rank took. The quickest has rank 1.
func (h histogram) milliseconds(rank int64) float64 {
	for _, bin := range h {
		if rank -= bin.Creates; rank <= 0 && bin.Creates > 0 {
			return math.Round(bin.Bin.Middle().Seconds()*1e6) / 1e3
		}
	}
	return 0
}
