package spool

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// record stores batches as the control plane does.
type record struct {
	last   map[string]int64
	counts []hostapi.TrafficCount
}

func (r *record) store(batch hostapi.TrafficBatch) {
	if r.last == nil {
		r.last = map[string]int64{}
	}
	if batch.Number > r.last[batch.Stream] {
		r.last[batch.Stream], r.counts = batch.Number, append(r.counts, batch.Counts...)
	}
}

func (r *record) collect(l *Ledger) *record {
	for range 2 {
		for batch := l.Next(hostapi.BatchID{}); len(batch.Counts) > 0; batch = l.Next(batch.BatchID) {
			r.store(batch)
		}
	}
	return r
}

func (r *record) sent() (bytes int64) {
	for _, count := range r.counts {
		bytes += count.SentBytes
	}
	return bytes
}

func send(m *Meter, host string, bytes int) *Line {
	line := m.Line()
	line.Reach("tcp", host, 22)
	line.Count(bytes, 0)
	return line
}

func TestALineCountsFromItsFirstByteAndHourByHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := Must(openLedger(t.TempDir()))(t)
		line, refused := l.Meter("a").Line(), l.Meter("a").Line()
		line.Count(1, 20)
		refused.Count(1000, 1000)
		line.Reach("https", "one.test", 443)
		line.Reach("https", "other.test", 443)
		for range 3 {
			line.Count(2, 30)
			l.save()
			time.Sleep(40 * time.Minute)
		}
		var got strings.Builder
		for _, c := range new(record).collect(l).counts {
			fmt.Fprintln(&got, c.Sandbox, c.Protocol, c.Host, c.Port, c.Connections, c.SentBytes, c.ReceivedBytes, c.LastAt.Format("15:04"))
		}
		Equal(t, "the counts", got.String(), "a https one.test 443 1 5 80 00:40\na https one.test 443 0 2 30 01:20\n")
	})
}

func TestAKillLosesOnlyWhatWasNeitherSavedNorStored(t *testing.T) {
	for seed := range uint64(8) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		l, r := Must(openLedger(dir))(t), &record{}
		// Each send is a bit of its own, so that a sum shows which were counted, and any that was twice.
		var all, safe int64
		var offered hostapi.TrafficBatch
		for bit := 0; bit < 60; {
			switch random.IntN(7) {
			case 0, 1:
				send(l.Meter("a"), fmt.Sprint(bit), 1<<bit)
				all, bit = all|1<<bit, bit+1
			case 2:
				l.save()
				safe = all
			case 3:
				offered = l.Next(hostapi.BatchID{})
			case 4:
				r.store(offered)
			case 5:
				r.store(offered)
				offered = l.Next(offered.BatchID)
			case 6:
				// A collector that the kill finds halfway finishes, as one on another replica would.
				r.store(offered)
				l, all = Must(openLedger(dir))(t), safe|r.sent()
				safe = all
			}
		}
		Equal(t, fmt.Sprint("the bytes with seed ", seed), r.collect(l).sent(), all)
		l.save()
		Equal(t, "the files left", len(Must(os.ReadDir(dir))(t)), 0)
	}
}

func TestCountsSurviveConcurrentCollection(t *testing.T) {
	l, r := Must(openLedger(t.TempDir()))(t), &record{}
	// Other tests have counted more than a float can add to exactly.
	sentBytes = prometheus.NewCounter(prometheus.CounterOpts{Name: "sent"})
	line := send(l.Meter("a"), "one.test", 0)
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for range 10_000 {
				line.Count(3, 0)
			}
		})
	}
	senders.Go(func() { l.save(); l.save() })
	for range 100 {
		r.collect(l)
	}
	senders.Wait()
	Equal(t, "the bytes", r.collect(l).sent(), 120_000)
	Equal(t, "the metric", testutil.ToFloat64(sentBytes), 120_000)
}

func TestDestinationsAndBacklogAreBounded(t *testing.T) {
	l := Must(openLedger(t.TempDir()))(t)
	flood := func(sandboxes, names int) {
		for sandbox := range sandboxes {
			meter := l.Meter(fmt.Sprint(sandbox))
			for i := range names {
				send(meter, fmt.Sprint(i), 1)
			}
			l.gather()
		}
	}
	flood(1, 3*api.MaxDestinations)
	r := new(record).collect(l)
	rest := r.counts[len(r.counts)-1]
	Equal(t, "the counts, and the last", fmt.Sprintf("%d %q %d %d", len(r.counts), rest.Host, rest.Connections, rest.SentBytes), `1001 "" 2000 2000`)

	flood(300, api.MaxDestinations)
	Equal(t, "the batches after an outage", len(l.batches), detailedBatches+1)
	Equal(t, "the bytes", new(record).collect(l).sent(), 300*api.MaxDestinations)
}

func TestABadDiskLosesNoCountAndStopsNoStart(t *testing.T) {
	dir, before := filepath.Join(t.TempDir(), "traffic"), testutil.ToFloat64(trafficFileErrors)
	l := Must(openLedger(dir))(t)
	Check(t, os.WriteFile(dir, nil, 0o600))
	send(l.Meter("a"), "one.test", 7)
	l.save()
	Check(t, os.Remove(dir))
	l.save()
	Check(t, os.WriteFile(filepath.Join(dir, "damaged"+batchSuffix), []byte("{"), 0o600))
	Equal(t, "the bytes after a restart", new(record).collect(Must(openLedger(dir))(t)).sent(), 7)
	Equal(t, "the errors", testutil.ToFloat64(trafficFileErrors)-before, 2)
}

func TestTheAuditQueuesMetrics(t *testing.T) {
	s, before := Must(Open(t.TempDir(), Limits{Total: 1000, PerSandbox: 1, Reserve: 1}))(t), testutil.ToFloat64(auditDropped)
	add(t, s, "kept")
	Equal(t, "the second event's error", s.Append(api.AuditEvent{Sandbox: "a"}), ErrFull)
	Equal(t, "the events dropped", testutil.ToFloat64(auditDropped)-before, 1)
	Equal(t, "the backlog", testutil.ToFloat64(auditBacklog), float64(Must(os.Stat(segmentFiles(t, s.dir)[0]))(t).Size()))
	drain(t, s)
	Equal(t, "the backlog once collected", testutil.ToFloat64(auditBacklog), 0)
}
