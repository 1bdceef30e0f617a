package controlplane

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// listener takes nothing until the test does, so it is as slow as the test likes.
type listener struct {
	t     *testing.T
	ctx   context.Context
	heard chan [2]string
	ended chan error
	last  string
}

func (l *listener) tell(id, what string) error {
	select {
	case l.heard <- [2]string{id, what}:
		return nil
	case <-l.ctx.Done():
		return l.ctx.Err()
	}
}

func (l *listener) Listening(id string) error { return l.tell(id, "start") }

func (l *listener) Missed(id string, gap api.EventsGap) error { return l.tell(id, string(gap.Reason)) }

func (l *listener) Quiet(string) error { return nil }

func (l *listener) Changes(changes []api.LifecycleEvent) (err error) {
	for _, change := range changes {
		err = errors.Join(err, l.tell(change.ID, change.UserID))
	}
	return err
}

// want takes as many as it has words.
func (l *listener) want(words string) {
	l.t.Helper()
	var got []string
	for range strings.FieldsSeq(words) {
		select {
		case heard := <-l.heard:
			l.last, got = heard[0], append(got, heard[1])
		case err := <-l.ended:
			l.t.Fatalf("the stream ended after %q: %v", got, err)
		case <-time.After(Patience):
			l.t.Fatalf("the stream has only %q of %q", got, words)
		}
	}
	Equal(l.t, "the stream", strings.Join(got, " "), words)
}

func TestListenersShareAFeed(t *testing.T) {
	t.Parallel()
	records, db := startRecords(t)

	// The tests fill the feeds by hand, and so choose how that interleaves with the listeners.
	type project struct {
		*Service
		caller Caller
		listen func(api.EventFilter) *listener
		add    func(users string)
	}
	run := func(name string, test func(*testing.T, project)) {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			var following sync.WaitGroup
			t.Cleanup(following.Wait)
			p := project{Service: New(ctx, Config{Store: records, Log: discard}), caller: newCaller(t, records, api.RoleViewer)}
			p.listen = func(filter api.EventFilter) *listener {
				l := &listener{t: t, ctx: ctx, heard: make(chan [2]string), ended: make(chan error, 1)}
				following.Go(func() { l.ended <- p.FollowEvents(ctx, p.caller, filter, l) })
				return l
			}
			p.add = func(users string) {
				for user := range strings.FieldsSeq(users) {
					row := store.Sandbox{ID: store.NewID("s"), Project: p.caller.Project, UserID: user}
					if user == "large" {
						row.Metadata = map[string]string{"bulk": strings.Repeat("x", recentBytes/3)}
					}
					Must(records.InsertSandbox(ctx, row, store.Attempt{}, nil))(t)
				}
			}
			test(t, p)
		})
	}
	fill := func(t *testing.T, p project) { t.Helper(); Check(t, p.fillFeeds(t.Context())) }

	run("from now, an id or a time", func(t *testing.T, p project) {
		p.add("past")
		first := p.listen(api.EventFilter{})
		first.want("start")
		began := time.Now()
		p.add("a b")
		fill(t, p)
		p.listen(api.EventFilter{After: first.last}).want("start a b")
		first.want("a")
		p.listen(api.EventFilter{After: first.last, Since: time.Unix(0, 0)}).want("start b")
		p.listen(api.EventFilter{Since: began}).want("start a b")
		p.listen(api.EventFilter{Since: time.Unix(0, 0)}).want("start past a b")
		p.listen(api.EventFilter{Since: time.Unix(0, 0), UserID: "b"}).want("start b")

		// This one starts ahead of the feed.
		p.add("c")
		ahead := p.listen(api.EventFilter{})
		ahead.want("start")
		p.add("d")
		fill(t, p)
		ahead.want("d")
		first.want("b c d")
	})

	run("up to the limit, and none asks the database", func(t *testing.T, p project) {
		crowd := []*listener{p.listen(api.EventFilter{})}
		crowd[0].want("start")
		fill(t, p)
		for len(crowd) < maxListeners {
			crowd = append(crowd, p.listen(api.EventFilter{After: crowd[0].last}))
			crowd[len(crowd)-1].want("start")
		}
		Equal(t, "the gauge", testutil.ToFloat64(openEventStreams), maxListeners)
		Equal(t, "the code for one more", api.CodeOf(<-p.listen(api.EventFilter{}).ended), api.CodeRateLimited)
		_, leave, err := p.feeds.join(p.caller.Project + 1)
		Check(t, err)
		leave()

		// Without its project's turn, no listener can read for itself.
		defer Must(p.feeds.turn(t.Context(), p.feeds.byProject[p.caller.Project]))(t)()
		p.add("a b")
		fill(t, p)
		for _, l := range crowd {
			l.want("a b")
		}
	})

	run("with one that is slow, and loses nothing", func(t *testing.T, p project) {
		Equal(t, "the gauge after the last test", testutil.ToFloat64(openEventStreams), 0)
		slow, quick := p.listen(api.EventFilter{}), p.listen(api.EventFilter{})
		slow.want("start")
		quick.want("start")
		var all []string
		for i := range 8 {
			users := fmt.Sprint("large ", i)
			p.add(users)
			fill(t, p)
			quick.want(users)
			all = append(all, users)
		}
		_, held := p.feeds.byProject[p.caller.Project].after(store.Bookmark{})
		Equal(t, "whether the feed has kept it all", held, false)
		slow.want(strings.Join(all, " "))
	})

	run("and hear of a history that changes under them", func(t *testing.T, p project) {
		l := p.listen(api.EventFilter{})
		l.want("start")
		fill(t, p)
		p.add("a")
		fill(t, p)
		l.want("a")
		// As after a failover to a standby that had another event 1.
		Must(db.Exec(t.Context(), `UPDATE published_events SET mark = mark + 1; UPDATE event_streams SET mark = mark + 1`))(t)
		fill(t, p)
		l.want("unknown_id")
		p.add("b")
		fill(t, p)
		l.want("b")

		p.add("c")
		Check(t, errors.Join(records.PublishEvents(t.Context()), records.ExpireEvents(t.Context(), 0, 0)))
		p.add("d")
		fill(t, p)
		l.want("expired d")
	})

	run("through an outage", func(t *testing.T, p project) {
		live := p.listen(api.EventFilter{})
		live.want("start")
		fill(t, p)
		p.add("a")
		config := db.Config().ConnConfig
		config.Database = "template1"
		admin := Must(pgx.ConnectConfig(t.Context(), config))(t)
		defer admin.Close(t.Context())
		Must(admin.Exec(t.Context(), `ALTER DATABASE postgres ALLOW_CONNECTIONS false`))(t)
		Must(admin.Exec(t.Context(), `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = 'postgres'`))(t)

		// The feed does not have this one's place, so it reads for itself.
		lost := p.listen(api.EventFilter{After: "9-9"})
		lost.want("start")
		Equal(t, "the code of a pass", api.CodeOf(p.fillFeeds(t.Context())), api.CodeUnavailable)
		Equal(t, "the code for a stream from now", api.CodeOf(<-p.listen(api.EventFilter{}).ended), api.CodeUnavailable)
		Must(admin.Exec(t.Context(), `ALTER DATABASE postgres ALLOW_CONNECTIONS true`))(t)
		Eventually(t, func() error { return p.fillFeeds(t.Context()) })
		live.want("a")
		lost.want("unknown_id")
	})
}

// quietListener takes only keepalives.
type quietListener struct {
	EventSink
	began time.Time
	heard []string
}

func (*quietListener) Listening(string) error { return nil }

func (l *quietListener) Quiet(id string) error {
	l.heard = append(l.heard, fmt.Sprint(id, " at ", time.Since(l.began)))
	return nil
}

// It is not parallel, since another test reads the gauge.
func TestAQuietStreamMovesOnAndEndsIfItsFeedStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, l := &Service{}, &quietListener{began: time.Now()}
		f, leave, err := s.feeds.join(0)
		Check(t, err)
		defer leave()
		f.restart(store.Bookmark{})
		time.AfterFunc(20*time.Second, func() {
			f.add([]store.Event{{Bookmark: store.Bookmark{Number: 1, Mark: 7}, Change: api.LifecycleEvent{UserID: "other"}}})
			f.checked()
		})
		err = s.FollowEvents(t.Context(), Caller{}, api.EventFilter{After: "0-0", UserID: "ada"}, l)
		Equal(t, "the keepalives", strings.Join(l.heard, ", "), "0-0 at 15s, 1-7 at 30s, 1-7 at 45s")
		Equal(t, "its end", fmt.Sprint(api.CodeOf(err), " at ", time.Since(l.began)), "unavailable at 1m0s")
	})
}

func newCaller(t *testing.T, records *store.Store, role api.Role) Caller {
	_, key, err := records.CreateKey(t.Context(), store.NewKey{Organisation: store.NewID("o"), Project: "project", Name: "key", Role: role})
	Check(t, err)
	return Caller{Identity: Must(records.Authenticate(t.Context(), key))(t)}
}
