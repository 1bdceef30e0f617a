package logs

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const pollInterval = 200 * time.Millisecond

// Source is one service's log.
type Source struct {
	Service, Path string
	// Hosted maps the start of a message to another service, whose lines this one passes on.
	Hosted map[string]string
}

// Filter picks entries. Its zero value takes all from the level of info up.
type Filter struct {
	Services []string
	Level    slog.Level
	Since    time.Time
	// Mentions are ids, each of which an entry must have somewhere.
	Mentions []string
}

// Reader merges logs by time.
type Reader struct {
	sources []Source
	filter  Filter
	places  []place
}

// NewReader passes over the sources that cannot have what the filter picks.
func NewReader(sources []Source, filter Filter) *Reader {
	r := &Reader{filter: filter}
	for _, source := range sources {
		wanted := filter.takesService(source.Service)
		for _, service := range source.Hosted {
			wanted = wanted || filter.takesService(service)
		}
		if wanted {
			r.sources, r.places = append(r.sources, source), append(r.places, place{})
		}
	}
	return r
}

// Last returns the latest n entries, or all if n is negative, oldest first. It reads back no further than it must.
func (r *Reader) Last(n int) ([]Entry, error) {
	var all []Entry
	for i, source := range r.sources {
		// The log comes before its copy: if it is cut in between, the copy is known by its bytes.
		entries, end, err := r.last(source, source.Path, n, place{})
		if r.places[i] = end; err == nil && (n < 0 || len(entries) < n) {
			var older []Entry
			older, _, err = r.last(source, source.Path+cutSuffix, n-len(entries), end)
			entries = append(older, entries...)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	if sortByTime(all); n >= 0 {
		all = all[max(0, len(all)-n):]
	}
	return all, nil
}

// last passes over a file that is a copy of the one which was read up to seen.
func (r *Reader) last(source Source, path string, n int, seen place) (entries []Entry, end place, err error) {
	f, err := open(path)
	if err != nil {
		return nil, end, err
	}
	defer f.Close()
	if same, err := f.has(seen); err != nil || same && seen.offset > 0 {
		return nil, end, err
	}
	if end, err = f.end(); err != nil {
		return nil, end, err
	}
	err = f.backward(end.offset, func(block []byte, following time.Time) bool {
		if n >= 0 && len(entries) >= n || following.Before(r.filter.Since) {
			return false
		}
		found := r.pick(source, block, following)
		slices.Reverse(found)
		entries = append(entries, found...)
		return true
	})
	slices.Reverse(entries)
	return entries, end, err
}

// Follow gives emit what is written after Last, until ctx ends. It outlasts a log's being cut, removed or not yet there.
func (r *Reader) Follow(ctx context.Context, emit func([]Entry) error) error {
	for beacon.Sleep(ctx, pollInterval) {
		var all []Entry
		for i, source := range r.sources {
			entries, err := r.advance(source, &r.places[i])
			if err != nil {
				return err
			}
			all = append(all, entries...)
		}
		if sortByTime(all); len(all) > 0 {
			if err := emit(all); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Reader) advance(source Source, at *place) ([]Entry, error) {
	entries, found, err := r.readOn(source, source.Path, at)
	if found || err != nil {
		return entries, err
	}
	// It has been cut, and what was written just before that is in the copy.
	if entries, _, err = r.readOn(source, source.Path+cutSuffix, at); err != nil {
		return nil, err
	}
	*at = place{}
	fresh, _, err := r.readOn(source, source.Path, at)
	return append(entries, fresh...), err
}

// readOn moves a place to the end of a file, if the file has that place.
func (r *Reader) readOn(source Source, path string, at *place) (entries []Entry, found bool, err error) {
	f, err := open(path)
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	if found, err = f.has(*at); !found || err != nil {
		return nil, false, err
	}
	for {
		lines, err := f.next(*at)
		if len(lines) == 0 || err != nil {
			return entries, true, err
		}
		entries, *at = append(entries, r.pick(source, lines, f.modified)...), at.after(lines)
	}
}

func (r *Reader) pick(source Source, lines []byte, end time.Time) (picked []Entry) {
	// A search for an id reads everything, and parsing is what would make that slow.
	if slices.ContainsFunc(r.filter.Mentions, func(id string) bool { return !bytes.Contains(lines, []byte(id)) }) {
		return nil
	}
	for _, entry := range parse(string(lines), end) {
		entry.Service = source.Service
		for prefix, service := range source.Hosted {
			if message, ok := strings.CutPrefix(entry.Message, prefix); ok {
				entry.Service, entry.Message = service, message
			}
		}
		if r.filter.takes(entry) {
			picked = append(picked, entry)
		}
	}
	return picked
}

func (f Filter) takesService(service string) bool {
	return len(f.Services) == 0 || slices.Contains(f.Services, service)
}

func (f Filter) takes(entry Entry) bool {
	return entry.Level >= f.Level && !entry.Time.Before(f.Since) && f.takesService(entry.Service) &&
		!slices.ContainsFunc(f.Mentions, func(id string) bool { return !entry.mentions(id) })
}

func sortByTime(entries []Entry) {
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
}
