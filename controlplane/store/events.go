package store

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	publishedAtOnce = 1000
	expiredAtOnce   = 2000
	// A page has its first event, and as many more as fit both of these.
	pageEvents, pageBytes = 1000, 256 << 10
)

// Bookmark is the place just after one of a project's events. The zero value is before the first.
type Bookmark struct{ Number, Mark int64 }

// Event is a change of state that has its place in a project's stream.
type Event struct {
	Bookmark
	// UptoBytes is about how large the stream is, up to and including this.
	UptoBytes int64
	Change    api.LifecycleEvent
}

// EventPage is what follows a bookmark: events, or a gap, or neither.
type EventPage struct {
	Events []Event
	Gap    api.GapReason
	// PastGap is where to go on from.
	PastGap Bookmark
}

// PublishEvents gives every change of state that has been committed its place in a stream.
// Any replica may call it at any time.
func (s *Store) PublishEvents(ctx context.Context) error {
	for {
		var moved int
		if err := s.db.QueryRow(ctx, `SELECT publish_events($1)`, publishedAtOnce).Scan(&moved); err != nil || moved < publishedAtOnce {
			return explain(err)
		}
	}
}

// NewestEvents finds where each project's stream ends.
func (s *Store) NewestEvents(ctx context.Context, projects ...ProjectID) (map[ProjectID]Bookmark, error) {
	rows, err := all[struct {
		Project ProjectID
		Bookmark
	}](ctx, s.db, `SELECT project_id, number, mark FROM event_streams WHERE project_id = ANY ($1)`, projects)
	newest := make(map[ProjectID]Bookmark, len(rows))
	for _, row := range rows {
		newest[row.Project] = row.Bookmark
	}
	return newest, err
}

// BookmarkAt finds a place before every event since an instant. If some have expired, a gap follows it.
func (s *Store) BookmarkAt(ctx context.Context, project ProjectID, since time.Time) (Bookmark, error) {
	return one[Bookmark](ctx, s.db, nil, `
		(SELECT number, mark FROM published_events WHERE project_id = $1 AND published_at < $2 ORDER BY number DESC LIMIT 1)
		UNION ALL SELECT expired_number, expired_mark FROM event_streams WHERE project_id = $1 AND expired_published_at < $2
		ORDER BY number DESC LIMIT 1`, project, since)
}

// continuous is true if project $1 has had the bookmark ($2, $3), and has kept all that follows it.
const continuous = ` (EXISTS (SELECT FROM published_events WHERE project_id = $1 AND number = $2 AND mark = $3)
	OR EXISTS (SELECT FROM event_streams WHERE project_id = $1 AND expired_number = $2 AND expired_mark = $3)) `

// EventsAfter reads the next page of a project's stream.
func (s *Store) EventsAfter(ctx context.Context, project ProjectID, after Bookmark) (page EventPage, _ error) {
	rows, err := all[struct {
		Bookmark
		UptoBytes int64
		api.LifecycleEvent
	}](ctx, s.db, `
		SELECT number, mark, upto_bytes, '', sandbox_id, state, previous_state, reason, at AT TIME ZONE 'UTC', user_id, metadata, forked_from
		FROM published_events WHERE project_id = $1 AND number > $2 AND number <= $2 + $4 AND`+continuous+`
			AND upto_bytes <= (SELECT upto_bytes + $5 FROM published_events WHERE project_id = $1 AND number = $2 + 1)
		ORDER BY number`, project, after.Number, after.Mark, pageEvents, pageBytes)
	for _, row := range rows {
		page.Events = append(page.Events, Event{row.Bookmark, row.UptoBytes, row.LifecycleEvent})
	}
	if err != nil || len(rows) > 0 {
		return page, err
	}

	stream, err := one[struct {
		Continuous                               bool
		Number, Mark, ExpiredNumber, ExpiredMark int64
	}](ctx, s.db, ErrNotFound, `SELECT`+continuous+`, number, mark, expired_number, expired_mark FROM event_streams WHERE project_id = $1`,
		project, after.Number, after.Mark)
	if errors.Is(err, ErrNotFound) {
		stream.Continuous, err = after == Bookmark{}, nil
	}
	switch {
	case err != nil || stream.Continuous:
	case after.Number < stream.ExpiredNumber:
		page.Gap, page.PastGap = api.GapExpired, Bookmark{stream.ExpiredNumber, stream.ExpiredMark}
	default:
		// There is no telling where the two histories part.
		page.Gap, page.PastGap = api.GapUnknownID, Bookmark{stream.Number, stream.Mark}
	}
	return page, err
}

// ExpireEvents drops those that are older than age, or not among their project's newest bytes.
func (s *Store) ExpireEvents(ctx context.Context, age time.Duration, bytes int64) error {
	const expired = ` e.project_id = s.project_id AND (e.published_at < now() - $1::interval OR e.upto_bytes <= s.upto_bytes - $2) `
	for {
		due, err := all[struct{ Project ProjectID }](ctx, s.db, `
			SELECT project_id FROM event_streams s, LATERAL (SELECT FROM published_events e WHERE e.number = s.expired_number + 1 AND`+expired+`LIMIT 1) oldest
			WHERE s.number > s.expired_number`, age, bytes)
		if err != nil || len(due) == 0 {
			return err
		}
		// One project at a time, since publishing locks the same rows.
		for _, stream := range due {
			if err := s.exec(ctx, `
				WITH s AS (SELECT * FROM event_streams WHERE project_id = $3), gone AS (
					DELETE FROM published_events e USING s
					WHERE e.project_id = $3 AND e.number > (SELECT expired_number FROM s) AND e.number <= (SELECT expired_number + $4 FROM s) AND`+expired+`
					RETURNING e.number, e.mark, e.published_at
				)
				UPDATE event_streams SET expired_number = last.number, expired_mark = last.mark, expired_published_at = last.published_at
				FROM (SELECT * FROM gone ORDER BY number DESC LIMIT 1) last WHERE project_id = $3 AND expired_number < last.number`,
				age, bytes, stream.Project, expiredAtOnce); err != nil {
				return err
			}
		}
	}
}
