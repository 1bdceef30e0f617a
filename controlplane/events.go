package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	// A project's events are kept until they pass either of these.
	eventRetention      = 7 * 24 * time.Hour
	eventRetentionBytes = 1 << 30
)

// EventSink takes a project's events. Each id resumes the stream just after the call that gave it.
type EventSink interface {
	// Listening comes first, and once.
	Listening(id string) error
	Changes([]api.LifecycleEvent) error
	Missed(id string, gap api.EventsGap) error
	// Quiet comes during silence. Its id has passed the events that the filter left out.
	Quiet(id string) error
}

// FollowEvents passes on the changes of state in the caller's project until ctx ends or the sink fails.
func (s *Service) FollowEvents(ctx context.Context, caller Caller, filter api.EventFilter, sink EventSink) error {
	if err := cmp.Or(checkText("sandbox", filter.Sandbox), checkText("user_id", filter.UserID)); err != nil {
		return err
	}
	feed, leave, err := s.feeds.join(caller.Project)
	if err != nil {
		return err
	}
	defer leave()
	place, err := s.firstPlace(ctx, caller, feed, filter)
	if err == nil {
		err = sink.Listening(eventID(place))
	}
	for told := time.Now(); err == nil; {
		grown := feed.grown.Next()
		page, readErr := s.nextEvents(ctx, feed, place)
		if len(page.Events) > 0 {
			place = page.Events[len(page.Events)-1].Bookmark
		}
		switch changes := matching(page.Events, filter); {
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case readErr != nil && api.CodeOf(readErr) != api.CodeUnavailable:
			err = readErr
		case page.Gap != "":
			place = page.PastGap
			told, err = time.Now(), sink.Missed(eventID(place), api.EventsGap{Reason: page.Gap})
		case len(changes) > 0:
			told, err = time.Now(), sink.Changes(changes)
		case feed.stale():
			// Another replica may still reach it.
			err = api.Problemf(api.CodeUnavailable, "the database has not answered for %v; resume the stream", feedPatience)
		case time.Since(told) >= agent.KeepaliveInterval:
			told, err = time.Now(), sink.Quiet(eventID(place))
		case readErr != nil:
			beacon.Sleep(ctx, time.Second)
		case len(page.Events) == 0:
			beacon.Wait(ctx, grown, agent.KeepaliveInterval-time.Since(told))
		}
	}
	return err
}

func (s *Service) firstPlace(ctx context.Context, caller Caller, feed *feed, filter api.EventFilter) (place store.Bookmark, _ error) {
	if filter.After != "" {
		// The sandbox is not looked up, since it may be a create that has failed meanwhile.
		return parseEventID(filter.After)
	}
	if filter.Sandbox != "" {
		if _, err := s.owned(ctx, caller, filter.Sandbox); err != nil {
			return place, err
		}
	}
	done, err := s.feeds.turn(ctx, feed)
	if err != nil {
		return place, err
	}
	defer done()
	if !filter.Since.IsZero() {
		return s.store.BookmarkAt(ctx, caller.Project, filter.Since)
	}
	// Or what has just happened would be taken for news.
	if err := s.store.PublishEvents(ctx); err != nil {
		return place, err
	}
	newest, err := s.store.NewestEvents(ctx, caller.Project)
	return newest[caller.Project], err
}

// nextEvents asks the database only for a listener that has fallen behind the others.
func (s *Service) nextEvents(ctx context.Context, feed *feed, after store.Bookmark) (store.EventPage, error) {
	if events, held := feed.after(after); held {
		return store.EventPage{Events: events}, nil
	}
	done, err := s.feeds.turn(ctx, feed)
	if err != nil {
		return store.EventPage{}, err
	}
	defer done()
	// The feed may have got there meanwhile.
	if events, held := feed.after(after); held {
		return store.EventPage{Events: events}, nil
	}
	return s.store.EventsAfter(ctx, feed.project, after)
}

func matching(events []store.Event, filter api.EventFilter) (changes []api.LifecycleEvent) {
	for _, event := range events {
		change := event.Change
		if cmp.Or(filter.Sandbox, change.Sandbox) == change.Sandbox && cmp.Or(filter.UserID, change.UserID) == change.UserID && !change.At.Before(filter.Since) {
			change.ID = eventID(event.Bookmark)
			changes = append(changes, change)
		}
	}
	return changes
}

func eventID(place store.Bookmark) string { return fmt.Sprintf("%d-%x", place.Number, place.Mark) }

var eventIDPattern = regexp.MustCompile(`^([0-9]{1,18})-([0-9a-f]{1,15})$`)

func parseEventID(id string) (place store.Bookmark, _ error) {
	match := eventIDPattern.FindStringSubmatch(id)
	if match == nil {
		return place, invalid("%.64q is not an id that this stream gave; start again without it", id)
	}
	place.Number, _ = strconv.ParseInt(match[1], 10, 64)
	place.Mark, _ = strconv.ParseInt(match[2], 16, 64)
	return place, nil
}

func (s *Service) expireEvents(ctx context.Context) error {
	return s.store.ExpireEvents(ctx, eventRetention, eventRetentionBytes)
}
