package files

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	// maxWatchers leaves some of the kernel's 128 inotify instances to the workload.
	maxWatchers = 100
	// The budgets are of changes that wait for a poll, by their WireSize.
	watcherBytes     = 4 << 20
	allWatchersBytes = 8 << 20
)

var gap = agent.FileEvent{Change: agent.ChangeGap}

// watchers are the watches that nobody is connected to, by the token that made each.
type watchers struct {
	mu   sync.Mutex
	byID map[string]*watcher
	size int
}

type watcher struct {
	stop    func() error
	waiting []agent.FileEvent
	size    int
	// given is the answer to the latest poll, which may be repeated.
	given     []agent.FileEvent
	givenTo   string
	givenSize int
}

func (all *watchers) add(r request) (result agent.FileResult, _ error) {
	kept := &watcher{}
	w, _, err := r.openWatch(func(event agent.FileEvent) error { all.keep(kept, event); return nil })
	if err != nil {
		return result, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.byID) >= maxWatchers {
		_ = w.Close()
		return result, agent.Errorf(agent.CodeTooManyTransfers, "this sandbox already has %d watchers; stop one", maxWatchers)
	}
	if all.byID == nil {
		all.byID = map[string]*watcher{}
	}
	all.byID[r.Token], kept.stop = kept, w.Close
	go func() {
		defer w.Close()
		if w.run(nil, nil) != nil {
			all.keep(kept, gap)
		}
	}()
	return result, nil
}

// keep turns what there is no room for into one gap.
func (all *watchers) keep(w *watcher, event agent.FileEvent) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if w.stop == nil {
		return
	}
	if w.size+event.WireSize() > watcherBytes {
		event = gap
	}
	// As in inotify, a change that repeats the last one takes its place.
	if last := len(w.waiting) - 1; last >= 0 && w.waiting[last].Change == event.Change && bytes.Equal(w.waiting[last].Path, event.Path) {
		all.charge(w, -w.waiting[last].WireSize())
		w.waiting = w.waiting[:last]
	}
	all.charge(w, event.WireSize())
	w.waiting = append(w.waiting, event)
	if all.size > allWatchersBytes {
		all.emptyFullest()
	}
}

// emptyFullest keeps watchers that nobody polls from costing the others their changes.
func (all *watchers) emptyFullest() {
	w := slices.MaxFunc(slices.Collect(maps.Values(all.byID)), func(a, b *watcher) int { return cmp.Compare(a.size, b.size) })
	all.charge(w, gap.WireSize()-w.size)
	w.waiting, w.given, w.givenSize = []agent.FileEvent{gap}, nil, 0
}

func (all *watchers) charge(w *watcher, size int) { w.size, all.size = w.size+size, all.size+size }

// poll gives the oldest changes, as many as fit in a reply. A gap comes alone.
func (all *watchers) poll(id, token string) (agent.FileResult, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	w := all.byID[id]
	if w == nil {
		return agent.FileResult{}, noWatcher(id)
	}
	if w.givenTo != token {
		all.charge(w, -w.givenSize)
		count := 0
		for w.givenSize = 0; count < len(w.waiting) && w.givenSize <= pageBytes; count++ {
			if count > 0 && (w.waiting[0].Change == agent.ChangeGap || w.waiting[count].Change == agent.ChangeGap) {
				break
			}
			w.givenSize += w.waiting[count].WireSize()
		}
		w.given, w.waiting, w.givenTo = slices.Clone(w.waiting[:count]), slices.Clone(w.waiting[count:]), token
	}
	return agent.FileResult{Changes: w.given}, nil
}

func (all *watchers) remove(id string) error {
	all.mu.Lock()
	w := all.byID[id]
	if w == nil {
		all.mu.Unlock()
		return noWatcher(id)
	}
	stop := w.stop
	delete(all.byID, id)
	all.size, w.stop = all.size-w.size, nil
	all.mu.Unlock()
	return stop()
}

func noWatcher(id string) error {
	return agent.Errorf(agent.CodeFileNotFound, "this sandbox has no watcher %.64q", id)
}
