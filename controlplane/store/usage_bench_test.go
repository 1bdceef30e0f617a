package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/testserver"
)

func BenchmarkUsage(b *testing.B) {
	ctx := b.Context()
	s := Must(Open(ctx, testserver.Postgres(b, "-F").URL))(b)
	defer s.Close()
	tenant := Must(s.ensureTenant(ctx, "org", "project"))(b)
	// A hundred projects whose every meter changed in each hour of a month, and 10,000 sandboxes.
	Check(b, s.exec(ctx, `INSERT INTO projects (organisation_id, name) SELECT $1, n FROM generate_series(1, 99) n`, tenant.Org))
	Check(b, s.exec(ctx, `INSERT INTO usage_changes SELECT id, $1::timestamptz + n * interval '1 hour', 1, 1, 1, 1, 1, 1 FROM projects, generate_series(0, 743) n`, longAgo))
	Check(b, s.exec(ctx, `
		INSERT INTO sandboxes (id, project_id, state, pool, shape, env, metadata, user_id, host, deadline, patient, announced)
		SELECT n, $1, 'running', '', '{}', '{}', '{}', '', 'host', now(), false, false FROM generate_series(0, 9999) n`, tenant.Project))
	Check(b, s.FoldTallies(ctx))
	Check(b, s.exec(ctx, `VACUUM ANALYZE`))

	for _, c := range []struct {
		name   string
		tenant Tenant
		hours  int
	}{{"a project's month", tenant, 744}, {"an organisation's month", Tenant{Org: tenant.Org}, 744}, {"the most periods", tenant, api.MaxPeriods}} {
		var bounds []time.Time
		for hour := range c.hours + 1 {
			bounds = append(bounds, longAgo.Add(time.Duration(hour)*time.Hour))
		}
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				Must(s.UsageBetween(ctx, c.tenant, func(time.Time) ([]time.Time, error) { return bounds, nil }))(b)
			}
		})
	}
	var number int64
	for _, c := range []struct{ sandboxes, names, fresh int }{{50, 4, 0}, {8, 1000, 1}, {8000, 1, 1}} {
		b.Run(fmt.Sprintf("a batch of %d sandboxes by %d names", c.sandboxes, c.names), func(b *testing.B) {
			for b.Loop() {
				number++
				batch := hostapi.TrafficBatch{BatchID: hostapi.BatchID{Number: number}}
				for i := range c.sandboxes * c.names {
					to := api.Destination{Host: fmt.Sprint(i, ".", number*int64(c.fresh), ".test"), SentBytes: 1, LastAt: longAgo}
					batch.Counts = append(batch.Counts, hostapi.TrafficCount{Sandbox: fmt.Sprint(i % c.sandboxes), Destination: to})
				}
				Check(b, s.AddTraffic(ctx, "host", batch))
			}
		})
	}
}
