package controlplane

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// tallyInterval is also how many of its counts a replica that is killed can lose.
const tallyInterval = time.Second

// createTally gathers this replica's counts of creates, so that none of those waits to be counted.
type createTally struct {
	mu     sync.Mutex
	counts map[store.CreateKind]store.CreateCount
	// batch belongs to flushCreates. It has counts until it is known to be recorded.
	batch store.CreateBatch
}

func (t *createTally) add(kind store.CreateKind, count store.CreateCount) {
	kind.At = kind.At.UTC().Truncate(store.CountSpans[0])
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[store.CreateKind]store.CreateCount{}
	}
	t.counts[kind] = t.counts[kind].Plus(count)
}

// recordCreates flushes the tally until the replica stops, and once more then.
func (s *Service) recordCreates() {
	s.repeat(s.life, "record pools' statistics", tallyInterval, nil, s.flushCreates)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.life), tallyInterval)
	defer cancel()
	_ = s.flushCreates(ctx)
}

func (s *Service) flushCreates(ctx context.Context) error {
	t := &s.creates
	// A batch that failed may have been recorded all the same, so it goes again unchanged.
	if err := s.sendBatch(ctx, &t.batch); err != nil {
		return err
	}
	t.mu.Lock()
	t.batch = store.CreateBatch{Replica: cmp.Or(t.batch.Replica, store.NewID("r")), Number: t.batch.Number + 1, Counts: t.counts}
	t.counts = nil
	t.mu.Unlock()
	return s.sendBatch(ctx, &t.batch)
}

func (s *Service) sendBatch(ctx context.Context, batch *store.CreateBatch) error {
	if len(batch.Counts) == 0 {
		return nil
	}
	err := s.store.AddCreates(ctx, *batch)
	if err == nil {
		batch.Counts = nil
	}
	return err
}
