package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// streamSilence is three keepalives, after which a connection is taken for dead.
const streamSilence = 45 * time.Second

// Listener receives a project's events. Any field may be nil, and an error from one ends the call.
type Listener struct {
	// Started is called once, when the stream has its place. No later change is missed.
	Started func(id string) error
	Event   func(LifecycleEvent) error
	Gap     func(EventsGap) error
}

// FollowEvents passes on each change of a sandbox's state, once and in order. After a broken
// connection it resumes where it was, for as long as the client's Patience allows. It always
// ends with an error, and with the id that a later call can take as After.
func (c *Client) FollowEvents(ctx context.Context, filter EventFilter, listener Listener) (last string, _ error) {
	parameters := map[string]string{"sandbox": filter.Sandbox, "user_id": filter.UserID}
	if !filter.Since.IsZero() {
		parameters["since"] = filter.Since.Format(time.RFC3339Nano)
	}
	last = filter.After
	err := c.retry(ctx, func(progress func()) error {
		ctx, hangUp := context.WithCancelCause(ctx)
		defer hangUp(nil)
		silence := time.AfterFunc(streamSilence, func() { hangUp(fmt.Errorf("the stream of events was silent for %v", streamSilence)) })
		defer silence.Stop()

		parameters["after"] = last
		response, err := c.send(ctx, &request{method: http.MethodGet, path: withQuery("/events", parameters), header: http.Header{}})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return readEvents(response.Body, func(id, event string, data []byte) error {
			if event == EventError {
				return with(data, func(problem *Problem) error { return problem })
			}
			// The listener's own slowness is no silence.
			silence.Stop()
			defer silence.Reset(streamSilence)
			if err := listener.take(id, event, data); err != nil {
				stop, _ := errors.AsType[final](err)
				return final{cmp.Or(stop.error, err)}
			}
			last = cmp.Or(id, last)
			progress()
			return nil
		})
	})
	return last, err
}

func (l *Listener) take(id, event string, data []byte) error {
	switch {
	case event == EventStart && l.Started != nil:
		started := l.Started
		l.Started = nil
		return started(id)
	case event == EventSandbox && l.Event != nil:
		return with(data, func(change LifecycleEvent) error { change.ID = id; return l.Event(change) })
	case event == EventGap && l.Gap != nil:
		return with(data, l.Gap)
	default:
		return nil
	}
}
