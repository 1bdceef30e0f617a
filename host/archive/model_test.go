package archive

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"time"
)

var modelSeeds = flag.Uint64("model.seeds", 200, "how many histories TestModel tries")

// A world is one bucket that several hosts use at once.
type world struct {
	t             *testing.T
	random        *rand.Rand
	bucket        *memoryBucket
	now           time.Time
	callsPerFault int
	roundSize     int
	actors        []*actor
	inTransit     []func()
	suspect       bool // a manifest has come or a chunk has gone since the last check
	trace         []string

	attempts []*attempt
	latest   Local
}

type attempt struct {
	space    Space
	snapshot Snapshot
	saved    Local // once acknowledged
	deleted  bool
}

// TestModel holds that no stored manifest ever lacks a chunk, that what was
// acknowledged loads, and that in the end nothing else is left.
func TestModel(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			cryptotest.SetGlobalRandom(t, seed)
			_, b := newStore(page)
			w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), bucket: b, now: time.Unix(2e9, 0)}
			w.callsPerFault = []int{20, 100, 1000}[seed/3%3]
			w.roundSize = []int{defaultRoundSize, defaultRoundSize, 3}[seed/9%3]
			if seed%3 == 0 {
				for range 150 {
					w.act()
				}
			} else {
				w.chase()
			}
			w.settle()
		})
	}
}

func (w *world) store(a *actor) *Store {
	s := &Store{bucket: w.bucket, chunkSize: page, workers: 1, roundSize: w.roundSize, now: func() time.Time { return w.now }}
	if a != nil {
		s.bucket = a
	}
	return s
}

func (w *world) act() {
	switch choice := w.random.IntN(100); {
	case choice < 3:
		w.passTime()
	case choice < 8 && len(w.inTransit) > 0:
		w.land(w.random.IntN(len(w.inTransit)))
	case choice < 22 && len(w.actors) < 4:
		w.startSave()
	case choice < 34 && len(w.actors) < 5:
		w.startCollect()
	case choice < 48 && len(w.attempts) > 0:
		w.startDelete(w.attempts[len(w.attempts)-1-w.random.IntN(min(3, len(w.attempts)))])
	case len(w.actors) > 0:
		// Races need one actor to stall while others go far.
		w.run(w.actors[w.random.IntN(len(w.actors))], 1+w.random.IntN(1<<w.random.IntN(6)))
	}
}

func (w *world) startCollect() *actor {
	return w.start(func(s *Store) { _, _ = s.Collect(w.t.Context()) })
}

func (w *world) startDelete(doomed *attempt) *actor {
	doomed.deleted = true
	return w.start(func(s *Store) {
		for range 3 {
			if s.Delete(w.t.Context(), doomed.space.name, doomed.snapshot.ID) == nil {
				return
			}
		}
	})
}

func (w *world) run(a *actor, steps int) {
	for ; steps > 0 && !a.done; steps-- {
		f := succeeds
		if w.random.IntN(w.callsPerFault) == 0 {
			f = fate(1 + w.random.IntN(int(dies)))
		}
		a.step(f)
		w.check()
	}
	w.actors = slices.DeleteFunc(w.actors, func(a *actor) bool { return a.done })
}

func (w *world) startSave() *actor {
	next := &attempt{space: acme, snapshot: Snapshot{ID: fmt.Sprint(len(w.attempts)), Parent: w.latest}}
	if w.latest.Manifest == nil || w.random.IntN(16) == 0 {
		next.space, next.snapshot.Parent = Templates(), Local{}
	}
	if last := len(w.attempts) - 1; last >= 0 && !w.attempts[last].deleted && w.random.IntN(4) == 0 {
		next = w.attempts[last] // a repeat, perhaps while the first is still running
	} else {
		next.snapshot.Files.Disk = memoryFile(w.t, noise(0, page), noise(byte(1+w.random.IntN(3)), 10))
		w.attempts = append(w.attempts, next)
	}
	return w.start(func(s *Store) {
		if m, _, err := s.Save(w.t.Context(), next.space, next.snapshot); err == nil {
			next.saved = Local{m, next.snapshot.Files}
			w.latest = next.saved
		}
	})
}

func (w *world) land(i int) {
	w.trace = append(w.trace, "a late write lands")
	w.inTransit[i]()
	w.inTransit = slices.Delete(w.inTransit, i, i+1)
	w.check()
}

// passTime keeps the protocol's one assumption: no write is on its way for hours.
func (w *world) passTime() {
	if slices.ContainsFunc(w.actors, func(a *actor) bool { return strings.HasPrefix(a.next, "put manifests") }) {
		return
	}
	for len(w.inTransit) > 0 {
		w.land(0)
	}
	w.now = w.now.Add(time.Duration(1+w.random.IntN(10))*time.Hour + time.Minute)
	w.trace = append(w.trace, "hours pass")
}
