package spool

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

const (
	// batchCounts keeps a batch of the longest names to a few megabytes.
	batchCounts = 8192
	// Beyond detailedBatches, as in a long outage, only sandboxes' totals are added.
	detailedBatches = 32
	// announceEvery paces the collection of a host that always has traffic.
	announceEvery = 5 * time.Second
)

// Ledger adds up traffic in batches. A batch that has been handed out, or read from disk,
// never grows again, so whoever has stored one of that name has all of it.
type Ledger struct {
	dir    string
	stream string
	news   news

	mu sync.Mutex
	// batches is oldest first within each stream. While open is set, it indexes the last one's counts.
	batches []*batch
	open    map[countKey]int
	made    int64
	// spent is the batches whose files have yet to be removed.
	spent     []hostapi.BatchID
	announced time.Time
}

type batch struct {
	hostapi.TrafficBatch
	unsaved bool
}

type countKey struct {
	sandbox string
	to      destination
	hour    int64
}

func openLedger(dir string) (*Ledger, error) {
	l := &Ledger{dir: dir, stream: rand.Text()}
	return l, l.load()
}

func (l *Ledger) gather() {
	for _, line := range l.news.take() {
		count := line.take()
		sentBytes.Add(float64(count.SentBytes))
		receivedBytes.Add(float64(count.ReceivedBytes))
		l.add(count)
	}
	trafficBacklog.Set(float64(len(l.batches)))
}

func (l *Ledger) add(count hostapi.TrafficCount) {
	if len(l.open) >= batchCounts || l.open == nil {
		l.made++
		l.open = map[countKey]int{}
		l.batches = append(l.batches, &batch{TrafficBatch: hostapi.TrafficBatch{BatchID: hostapi.BatchID{Stream: l.stream, Number: l.made}}})
	}
	if len(l.batches) > detailedBatches {
		count.Host, count.Protocol, count.Port = "", "", 0
	}
	last := l.batches[len(l.batches)-1]
	last.unsaved = true
	key := countKey{count.Sandbox, destination{count.Host, count.Protocol, count.Port}, count.LastAt.Truncate(time.Hour).Unix()}
	i, known := l.open[key]
	if !known {
		l.open[key], last.Counts = len(last.Counts), append(last.Counts, count)
		return
	}
	sum := &last.Counts[i]
	sum.Connections += count.Connections
	sum.SentBytes += count.SentBytes
	sum.ReceivedBytes += count.ReceivedBytes
	if count.LastAt.After(sum.LastAt) {
		sum.LastAt = count.LastAt
	}
}

// Due reports whether Announce would.
func (l *Ledger) Due() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.due()
}

func (l *Ledger) due() bool { return len(l.batches) > 0 && time.Since(l.announced) >= announceEvery }

// Announce reports whether it is time to collect, and then not again for a while, so that a
// control plane that does not collect is not kept calling.
func (l *Ledger) Announce() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := l.due()
	if due {
		l.announced = time.Now()
	}
	return due
}

// Next discards the batch that has been stored, and returns the oldest that is left. Only
// a call that names none gets the batch that is still growing, or a collection might never end.
func (l *Ledger) Next(stored hostapi.BatchID) hostapi.TrafficBatch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sealed() > 0 && l.batches[0].BatchID == stored {
		l.batches, l.spent = slices.Delete(l.batches, 0, 1), append(l.spent, stored)
	}
	if l.gather(); l.sealed() == 0 && stored == (hostapi.BatchID{}) {
		l.open = nil
	}
	if l.sealed() == 0 {
		return hostapi.TrafficBatch{}
	}
	return l.batches[0].TrafficBatch
}

// sealed is how many batches have stopped growing.
func (l *Ledger) sealed() int {
	if l.open != nil {
		return len(l.batches) - 1
	}
	return len(l.batches)
}
