package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestTraffic(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	s, ctx := openStore(t, url), t.Context()
	to := func(host string, times int64, at time.Time) api.Destination {
		return api.Destination{Host: host, Port: 443, Protocol: "https", Connections: times, SentBytes: 10 * times, ReceivedBytes: 100 * times, LastAt: at}
	}
	batch := func(stream string, number int64, sandbox string, all ...api.Destination) hostapi.TrafficBatch {
		b := hostapi.TrafficBatch{BatchID: hostapi.BatchID{Stream: stream, Number: number}}
		for _, destination := range all {
			b.Counts = append(b.Counts, hostapi.TrafficCount{Sandbox: sandbox, Destination: destination})
		}
		return b
	}
	early, late, end := longAgo.Add(time.Hour-time.Second), longAgo.Add(time.Hour), longAgo.Add(2*time.Hour)

	t.Run("counts once, for its own hour, and from hosts that had the sandbox", func(t *testing.T) {
		y := newTenancy(t, s)
		row := y.place(y.sized(1, 128))
		first := batch("a", 1, row.ID, to("one.test", 1, early), to("one.test", 1, late), to("two.test", 1, early))
		race(t, 8, "", func(int) error { return s.AddTraffic(ctx, "host", first) })
		row = y.suspend(row, Plan{}, 0)
		row.Host = "next"
		Must(y.restore(row))(t)
		Check(t, s.AddTraffic(ctx, "host", batch("a", 2, row.ID, to("one.test", 1, early), to("refund.test", -1, early))))
		Check(t, s.AddTraffic(ctx, "host", first))
		Check(t, s.AddTraffic(ctx, "next", batch("a", 1, row.ID, to("one.test", 1, early))))
		Check(t, s.AddTraffic(ctx, "host", batch("restarted", 1, row.ID, to("two.test", 1, early))))
		Check(t, s.AddTraffic(ctx, "stranger", batch("b", 1, row.ID, to("one.test", 1, early))))
		Check(t, s.AddTraffic(ctx, "host", batch("a", 3, "forgotten", to("one.test", 1, early))))
		Equal(t, "the traffic", fmt.Sprint(Must(s.Traffic(ctx, row.ID))(t)), fmt.Sprint([]api.Destination{to("one.test", 4, late), to("two.test", 2, early)}))
		for range 2 {
			Equal(t, "the usage", fmt.Sprint(y.between(y.Identity.Tenant, longAgo, late, end)), fmt.Sprint([]api.Period{
				{Start: longAgo, EgressSentBytes: 50, EgressReceivedBytes: 500}, {Start: late, EgressSentBytes: 10, EgressReceivedBytes: 100},
			}))
			Check(t, s.FoldTallies(ctx))
		}
		Check(t, s.AddTraffic(ctx, "host", batch("a", 4, row.ID, to("one.test", 1, time.Now().Add(time.Hour)))))
		Equal(t, "whether a fast clock dates it ahead", Must(s.Traffic(ctx, row.ID))(t)[0].LastAt.After(time.Now()), false)
	})

	t.Run("beyond the limit goes to one row", func(t *testing.T) {
		y := newTenancy(t, s)
		id, neighbour := y.sized(1, 128).ID, y.sized(1, 128).ID
		for number := range 3 {
			// Each repeats 100 of the last one's, so there are 1,600 names.
			all := []api.Destination{{Connections: 1, SentBytes: 10, ReceivedBytes: 100, LastAt: early}}
			for i := range 600 {
				all = append(all, to(fmt.Sprint(500*number+i, ".test"), 1, early))
			}
			b := batch("many", int64(1+number), id, append(all, to("0.test", 1, late))...)
			b.Counts = append(b.Counts, hostapi.TrafficCount{Sandbox: neighbour, Destination: to(fmt.Sprint(number, ".test"), 1, early)})
			Check(t, s.AddTraffic(ctx, "host", b))
		}
		items, sum := Must(s.Traffic(ctx, id))(t), api.Destination{}
		for _, item := range items {
			sum.Connections, sum.SentBytes, sum.ReceivedBytes = sum.Connections+item.Connections, sum.SentBytes+item.SentBytes, sum.ReceivedBytes+item.ReceivedBytes
		}
		Equal(t, "the rows", len(items), api.MaxDestinations+1)
		Equal(t, "their sum", sum, api.Destination{Connections: 3 * 602, SentBytes: 30 * 602, ReceivedBytes: 300 * 602})
		Equal(t, "a destination that had its row already", items[0], to("0.test", 4, late))
		Equal(t, "the rest's row", fmt.Sprintf("%q %d %q", items[1].Host, items[1].Port, items[1].Protocol), `"" 0 ""`)
		Equal(t, "a neighbour's rows", len(Must(s.Traffic(ctx, neighbour))(t)), 3)
	})

	t.Run("expires some time after its sandbox, and leaves the usage", func(t *testing.T) {
		y := newTenancy(t, s)
		ids := map[string]string{}
		for _, change := range []string{`state = 'suspended', updated_at = '2024-01-01'`, `state = 'deleted'`, `state = 'deleted', updated_at = '2024-01-01'`} {
			id := y.sized(1, 128).ID
			ids[change] = id
			Check(t, s.AddTraffic(ctx, "host", batch(id, 1, id, to("one.test", 1, early))))
			Check(t, s.exec(ctx, `WITH aged AS (UPDATE traffic SET kept_since = '2024-01-01' WHERE sandbox_id = $1) UPDATE sandboxes SET `+change+` WHERE id = $1`, id))
		}
		Check(t, s.ExpireTraffic(ctx, time.Hour))
		for change, id := range ids {
			Equal(t, "whether it has gone after "+change, len(Must(s.Traffic(ctx, id))(t)) == 0, change == `state = 'deleted', updated_at = '2024-01-01'`)
		}
		Equal(t, "the rows that the next pass would read", len(Must(all[struct{}](ctx, s.db, `SELECT FROM traffic WHERE kept_since < '2025-01-01'`))(t)), 0)
		Equal(t, "the usage", y.between(y.Identity.Tenant, longAgo, end)[0].EgressSentBytes, 30)
	})
}
