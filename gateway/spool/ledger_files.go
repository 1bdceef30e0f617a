package spool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// A batch is a file of JSON. The suffix is the format's version.
const batchSuffix = ".v1.json"

// path sorts a stream's batches in their order.
func (l *Ledger) path(id hostapi.BatchID) string {
	return filepath.Join(l.dir, fmt.Sprintf("%s-%020d%s", id.Stream, id.Number, batchSuffix))
}

func (l *Ledger) load() error {
	entries, err := os.ReadDir(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path, found := filepath.Join(l.dir, entry.Name()), &batch{}
		switch {
		case strings.HasPrefix(entry.Name(), "."):
			// A write that a kill cut short.
			_ = os.Remove(path)
		case !strings.HasSuffix(path, batchSuffix):
		case atomicfile.ReadJSON(path, &found.TrafficBatch) != nil || len(found.Counts) == 0:
			// It is left for the operator. Guests are not to go without a network for it.
			trafficFileErrors.Inc()
		default:
			l.batches = append(l.batches, found)
		}
	}
	return err
}

func (l *Ledger) run(ctx context.Context) {
	defer l.save()
	for beacon.Sleep(ctx, syncInterval) {
		l.save()
	}
}

// save brings the disk up to date, and holds up no collection meanwhile. A file that lags
// behind what was collected does no harm, since its name has been stored. Calls must not overlap.
func (l *Ledger) save() {
	l.mu.Lock()
	l.gather()
	spent, unsaved := l.spent, map[*batch]hostapi.TrafficBatch{}
	l.spent = nil
	for _, b := range l.batches {
		if b.unsaved {
			unsaved[b], b.unsaved = hostapi.TrafficBatch{BatchID: b.BatchID, Counts: slices.Clone(b.Counts)}, false
		}
	}
	l.mu.Unlock()

	for _, id := range spent {
		_ = os.Remove(l.path(id))
	}
	for b, content := range unsaved {
		if l.write(content) != nil {
			trafficFileErrors.Inc()
			l.mu.Lock()
			b.unsaved = true
			l.mu.Unlock()
		}
	}
}

func (l *Ledger) write(content hostapi.TrafficBatch) error {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	return atomicfile.Fill(l.path(content.BatchID), atomicfile.Options{Mode: 0o600}, func(file *os.File) error {
		return json.NewEncoder(file).Encode(content)
	})
}
