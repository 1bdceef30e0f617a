package controlplane

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/metrics"
)

const (
	// feedInterval is how often a replica that has listeners looks for events.
	feedInterval = 100 * time.Millisecond
	// feedPatience is how long a stream outlasts a database that does not answer.
	feedPatience = 30 * time.Second
	// maxListeners is for one project on one replica.
	maxListeners = 1000
	// A feed holds its newest events up to this size, and until it has been quiet for this long.
	recentBytes, recentFor = 512 << 10, 5 * time.Second
	// maxEventReads keeps listeners that are behind from holding all of the database's connections.
	maxEventReads = 4
)

var openEventStreams = metrics.Control.NewGauge(prometheus.GaugeOpts{Name: "yurt_event_streams", Help: "Streams of lifecycle events that are open."})

// feeds reads each project's events once for all of its listeners on this replica, and waits for none of them.
type feeds struct {
	mu        sync.Mutex
	byProject map[store.ProjectID]*feed
	reads     chan struct{}
}

// feed is the end of one project's stream.
type feed struct {
	project store.ProjectID
	// listeners is guarded by the lock of feeds.
	listeners int
	reading   chan struct{}
	grown     beacon.Beacon

	mu sync.Mutex
	// recent follows from, once the feed is placed. Listeners share it, so it is only appended to.
	placed bool
	from   store.Bookmark
	recent []store.Event
	// checkedAt is when it was last known to be current.
	grewAt, checkedAt time.Time
}

func (all *feeds) join(project store.ProjectID) (_ *feed, leave func(), _ error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byProject == nil {
		all.byProject, all.reads = map[store.ProjectID]*feed{}, make(chan struct{}, maxEventReads)
	}
	f := all.byProject[project]
	if f == nil {
		f = &feed{project: project, reading: make(chan struct{}, 1), checkedAt: time.Now()}
		all.byProject[project] = f
	}
	if f.listeners >= maxListeners {
		return nil, nil, api.Problemf(api.CodeRateLimited, "the project has %d streams of events open, which is the limit; share one, since it carries every sandbox", maxListeners)
	}
	f.listeners++
	openEventStreams.Inc()
	return f, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		openEventStreams.Dec()
		if f.listeners--; f.listeners == 0 {
			delete(all.byProject, project)
		}
	}, nil
}

// turn waits until a listener may read for itself. A project queues once, however many listeners it has.
func (all *feeds) turn(ctx context.Context, f *feed) (done func(), _ error) {
	ctx, cancel := context.WithTimeout(ctx, agent.KeepaliveInterval)
	defer cancel()
	select {
	case f.reading <- struct{}{}:
		select {
		case all.reads <- struct{}{}:
			return func() { <-all.reads; <-f.reading }, nil
		case <-ctx.Done():
			<-f.reading
		}
	case <-ctx.Done():
	}
	return nil, api.Problemf(api.CodeUnavailable, "too many streams of events are catching up; try again shortly")
}

// fillFeeds costs two queries, one more for each project that has news, and none if nobody listens.
func (s *Service) fillFeeds(ctx context.Context) error {
	s.feeds.mu.Lock()
	followed := maps.Clone(s.feeds.byProject)
	s.feeds.mu.Unlock()
	if len(followed) == 0 {
		return nil
	}
	// The leader does this too, but less often, and there is not always one.
	if err := s.store.PublishEvents(ctx); err != nil {
		return err
	}
	newest, err := s.store.NewestEvents(ctx, slices.Collect(maps.Keys(followed))...)
	if err != nil {
		return err
	}
	for project, f := range followed {
		if err = errors.Join(err, s.fill(ctx, f, newest[project])); api.CodeOf(err) == api.CodeUnavailable {
			break
		}
	}
	return err
}

func (s *Service) fill(ctx context.Context, f *feed, newest store.Bookmark) error {
	for end, placed := f.end(); !placed || end != newest; end, placed = f.end() {
		var page store.EventPage
		if placed {
			var err error
			if page, err = s.store.EventsAfter(ctx, f.project, end); err != nil {
				return err
			}
		}
		if len(page.Events) == 0 {
			// After a gap, each listener finds out for itself what it has missed.
			f.restart(newest)
			break
		}
		if f.add(page.Events); page.Events[len(page.Events)-1].Number >= newest.Number {
			break
		}
	}
	f.checked()
	return nil
}

func (f *feed) end() (_ store.Bookmark, placed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.recent) == 0 {
		return f.from, f.placed
	}
	return f.recent[len(f.recent)-1].Bookmark, true
}

func (f *feed) restart(from store.Bookmark) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.placed, f.from, f.recent = true, from, nil
	f.grown.Flash()
}

func (f *feed) add(events []store.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.recent) > 0 && events[len(events)-1].UptoBytes-f.recent[0].UptoBytes > recentBytes {
		f.from, f.recent = f.recent[0].Bookmark, f.recent[1:]
	}
	f.recent, f.grewAt = append(f.recent, events...), time.Now()
	f.grown.Flash()
}

func (f *feed) checked() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.checkedAt = time.Now(); len(f.recent) > 0 && time.Since(f.grewAt) > recentFor {
		f.from, f.recent = f.recent[len(f.recent)-1].Bookmark, nil
	}
}

func (f *feed) stale() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.checkedAt) > feedPatience
}

// after reports false if the place is not among those that the feed holds.
func (f *feed) after(place store.Bookmark) (_ []store.Event, held bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	passed := place.Number - f.from.Number
	if f.placed && place == f.from || passed > 0 && passed <= int64(len(f.recent)) && f.recent[passed-1].Bookmark == place {
		return f.recent[passed:], true
	}
	return nil, false
}
