package store

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/testserver"
)

// reader follows one project's stream.
type reader struct {
	tenancy
	at   Bookmark
	seen []Event
}

// read publishes, and tells of all that it finds then.
func (r *reader) read() string {
	r.Helper()
	Check(r, r.PublishEvents(r.Context()))
	var told []string
	for {
		page := Must(r.EventsAfter(r.Context(), r.Identity.Project, r.at))(r)
		if page.Gap != "" {
			told, r.at = append(told, string(page.Gap)), page.PastGap
		} else if len(page.Events) == 0 {
			return strings.Join(told, " ")
		}
		for _, event := range page.Events {
			change := event.Change
			told, r.at, r.seen = append(told, fmt.Sprintf("%s:%s>%s", change.UserID, change.PreviousState, change.State)), event.Bookmark, append(r.seen, event)
		}
	}
}

// named makes a sandbox whose user is its name.
func (y tenancy) named(name string) Sandbox {
	return Must(y.InsertSandbox(y.Context(), Sandbox{ID: NewID("s"), Project: y.Identity.Project, UserID: name}, Attempt{}, nil))(y)
}

func (y tenancy) begin(options pgx.TxOptions) pgx.Tx {
	tx := Must(y.db.BeginTx(y.Context(), options))(y)
	y.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

const setState = `UPDATE sandboxes SET state = $2 WHERE id = $1`

func TestAProjectsStream(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	s, ctx := openStore(t, url), t.Context()
	run := func(name string, test func(*testing.T, *reader)) {
		t.Run(name, func(t *testing.T) { test(t, &reader{tenancy: newTenancy(t, s)}) })
	}

	run("has a late commit after the early one that overtook it", func(t *testing.T, r *reader) {
		slow, quick, undone := r.named("slow"), r.named("quick"), r.named("undone")
		Equal(t, "the stream", r.read(), "slow:>creating quick:>creating undone:>creating")
		late, rolledBack := r.begin(pgx.TxOptions{}), r.begin(pgx.TxOptions{})
		Must(late.Exec(ctx, setState, slow.ID, "running"))(t)
		Must(rolledBack.Exec(ctx, setState, undone.ID, "running"))(t)
		r.place(quick)
		Equal(t, "the stream while two are open", r.read(), "quick:creating>running")
		Check(t, late.Commit(ctx))
		Check(t, rolledBack.Rollback(ctx))
		Equal(t, "the stream after them", r.read(), "slow:creating>running")
	})

	run("orders one sandbox's events by when they took effect, not by when their transactions began", func(t *testing.T, r *reader) {
		row := r.named("a")
		older := r.begin(pgx.TxOptions{})
		Must(older.Exec(ctx, `SELECT pg_current_xact_id()`))(t)
		r.place(row)
		Must(older.Exec(ctx, setState, row.ID, "deleting"))(t)
		Check(t, older.Commit(ctx))
		Equal(t, "the stream", r.read(), "a:>creating a:creating>running a:running>deleting")
	})

	run("moves on under a dump", func(t *testing.T, r *reader) {
		dump := r.begin(pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
		Must(dump.Exec(ctx, `LOCK unpublished_events, published_events, event_streams, sandboxes IN ACCESS SHARE MODE; SELECT pg_current_xact_id()`))(t)
		r.named("a")
		Equal(t, "the stream", r.read(), "a:>creating")
	})

	run("loses and repeats nothing among racing writers and publishers", func(t *testing.T, r *reader) {
		const sandboxes, writers, turns = 3, 6, 100
		var ids []string
		for range sandboxes {
			ids = append(ids, r.place(r.named("a")).ID)
		}
		var racers errgroup.Group
		var writing atomic.Int64
		writing.Store(writers)
		for i := range writers {
			racers.Go(func() (err error) {
				defer writing.Add(-1)
				for turn := 0; turn < turns && err == nil; turn++ {
					err = s.exec(ctx, `UPDATE sandboxes SET state = CASE state WHEN 'running' THEN 'paused' ELSE 'running' END,
						step = step + 1, reason = (step + 1)::text WHERE id = $1`, ids[(i+turn)%sandboxes])
				}
				return err
			})
		}
		for range 3 {
			racers.Go(func() (err error) {
				// So few at a time that a sandbox's events are split between them.
				for err == nil && writing.Load() > 0 {
					err = s.exec(ctx, `SELECT publish_events(2)`)
				}
				return err
			})
		}
		for writing.Load() > 0 {
			r.read()
		}
		Check(t, racers.Wait())
		r.read()
		Equal(t, "the events", len(r.seen), 2*sandboxes+writers*turns)
		steps := map[string]int{}
		for _, event := range r.seen[2*sandboxes:] {
			steps[event.Change.Sandbox]++
			Equal(t, "the step", event.Change.Reason, fmt.Sprint(steps[event.Change.Sandbox]))
		}
		again := &reader{tenancy: r.tenancy}
		again.read()
		Equal(t, "whether a replay is the same", slices.EqualFunc(r.seen, again.seen, func(a, b Event) bool { return a.Bookmark == b.Bookmark }), true)
	})

	run("ends every sandbox whose row goes, once", func(t *testing.T, r *reader) {
		Check(t, r.Forget(ctx, r.named("failed").Ref()))
		Must(r.InsertSandbox(ctx, Sandbox{ID: NewID("s"), Project: r.Identity.Project, UserID: "fork", Brood: "brood", ForkedFrom: "parent"}, Attempt{}, nil))(t)
		Must(r.AbandonBrood(ctx, "brood", ""))(t)
		Equal(t, "the stream", r.read(), "failed:>creating failed:creating>deleted fork:>creating fork:creating>deleted")
		Equal(t, "the reason and the parent", r.seen[3].Change.Reason+", "+r.seen[3].Change.ForkedFrom, "the call that made it failed, parent")
		purged := Must(r.MarkDeleting(ctx, r.named("purged").ID, ""))(t)
		Must(r.MarkDeleting(ctx, purged.ID, "again"))(t)
		Check(t, r.MarkDeleted(ctx, purged.ID))
		Check(t, r.exec(ctx, `DELETE FROM sandboxes WHERE id = $1`, purged.ID))
		Equal(t, "the stream", r.read(), "purged:>creating purged:creating>deleting purged:deleting>deleted")
	})

	run("has no attendant, and nothing of another project", func(t *testing.T, r *reader) {
		attendant := Must(r.InsertSandbox(ctx, Sandbox{ID: NewID("s"), Project: r.Identity.Project, Metadata: map[string]string{AttendantLabel: "v"}}, Attempt{}, nil))(t)
		Check(t, r.Forget(ctx, attendant.Ref()))
		other := &reader{tenancy: r.project("two")}
		other.named("theirs")
		r.named("ours")
		Equal(t, "the streams", r.read()+" "+other.read(), "ours:>creating theirs:>creating")
		Equal(t, "the numbers, which tell nothing of others' traffic", [2]int64{r.at.Number, other.at.Number}, [2]int64{1, 1})
		r.at = other.at
		Equal(t, "the stream from the other's id", r.read(), "unknown_id")
	})

	run("is read in pages of a bounded size, with labels as they were", func(t *testing.T, r *reader) {
		row := r.named("a")
		for i, state := range []string{"running", "paused", "running"} {
			Must(r.Update(ctx, row.ID, Settings{Metadata: map[string]string{"turn": fmt.Sprint(i), "bulk": strings.Repeat("x", pageBytes*2/3)}}))(t)
			Check(t, r.exec(ctx, setState, row.ID, state))
		}
		r.read()
		Equal(t, "the labels", fmt.Sprint(len(r.seen[0].Change.Metadata), r.seen[1].Change.Metadata["turn"], r.seen[3].Change.Metadata["turn"]), "002")
		Equal(t, "the first page's events", len(Must(r.EventsAfter(ctx, r.Identity.Project, Bookmark{}))(t).Events), 2)
	})

	run("tells of what has expired, and only then", func(t *testing.T, r *reader) {
		from := func(place Bookmark) string { return (&reader{tenancy: r.tenancy, at: place}).read() }
		since := func(at time.Time) string { return from(Must(r.BookmarkAt(ctx, r.Identity.Project, at))(t)) }
		Equal(t, "the replay of an empty stream", since(time.Unix(0, 0)), "")
		for _, name := range []string{"a", "b", "c", "d"} {
			r.named(name)
			r.read()
		}
		Equal(t, "the replay since c", since(r.seen[2].Change.At), "c:>creating d:>creating")
		Equal(t, "the replay of everything", since(time.Unix(0, 0)), "a:>creating b:>creating c:>creating d:>creating")

		Check(t, r.exec(ctx, `UPDATE published_events SET published_at = published_at - interval '2 hours' WHERE project_id = $1 AND number = 1`, r.Identity.Project))
		Check(t, r.ExpireEvents(ctx, time.Hour, 1<<30))
		Equal(t, "the stream from its start", from(Bookmark{}), "expired b:>creating c:>creating d:>creating")
		Check(t, r.ExpireEvents(ctx, time.Hour, r.seen[3].UptoBytes-r.seen[1].UptoBytes))
		Equal(t, "the stream after a", from(r.seen[0].Bookmark), "expired c:>creating d:>creating")
		Equal(t, "the stream after b, the last to expire", from(r.seen[1].Bookmark), "c:>creating d:>creating")
		Equal(t, "the replay since b", since(r.seen[1].Change.At), "expired c:>creating d:>creating")
		Equal(t, "the replay since c", since(r.seen[2].Change.At), "c:>creating d:>creating")

		Check(t, r.ExpireEvents(ctx, 0, 0))
		Equal(t, "the events kept", len(Must(all[struct{}](ctx, r.db, `SELECT FROM published_events`))(t)), 0)
		r.named("e")
		Equal(t, "the stream of a reader that had them all", r.read(), "e:>creating")
	})

	run("tells of a restored backup, even once its numbers are used again", func(t *testing.T, r *reader) {
		r.named("kept")
		r.read()
		Check(t, r.exec(ctx, `CREATE TABLE backup AS TABLE event_streams`))
		r.named("lost")
		r.read()
		kept, lost := r.seen[0].Bookmark, r.at
		Check(t, r.exec(ctx, fmt.Sprintf(`TRUNCATE event_streams; INSERT INTO event_streams TABLE backup;
			DELETE FROM published_events WHERE project_id = %d AND number > 1`, r.Identity.Project)))
		Equal(t, "the stream from an id that is ahead", r.read(), "unknown_id")
		r.named("new")
		r.named("newer")
		Equal(t, "the stream past that gap", r.read(), "new:>creating newer:>creating")
		r.at = lost
		Equal(t, "the stream from an id whose number is another's", r.read(), "unknown_id")
		r.at = kept
		Equal(t, "the stream from an id that the backup has", r.read(), "new:>creating newer:>creating")
	})
}

func TestACrashTakesBackNothingThatWasPublished(t *testing.T) {
	t.Parallel()
	// Nothing but a commit that waits writes the log out.
	url := testserver.Postgres(t, "-F", "-c", "autovacuum=off", "-c", "bgwriter_lru_maxpages=0").URL
	r, ctx := &reader{tenancy: newTenancy(t, openStore(t, url))}, t.Context()
	var writer int
	Eventually(t, func() error {
		return r.db.QueryRow(ctx, `SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'`).Scan(&writer)
	})
	// A stopped process must hold no lock, so it is stopped while it sleeps.
	Eventually(t, func() error {
		Check(t, syscall.Kill(writer, syscall.SIGSTOP))
		err := r.db.QueryRow(ctx, `SELECT FROM pg_stat_activity WHERE pid = $1 AND wait_event = 'WalWriterMain'`, writer).Scan()
		if err != nil {
			Check(t, syscall.Kill(writer, syscall.SIGCONT))
		}
		return err
	})
	t.Cleanup(func() { _ = syscall.Kill(writer, syscall.SIGCONT) })

	told := r.named("told")
	Equal(t, "the stream", r.read(), "told:>creating")
	untold := r.named("untold")
	Equal(t, "the events that follow before publishing", len(Must(r.EventsAfter(ctx, r.Identity.Project, r.at))(t).Events), 0)
	// The server restarts from its log when any of its processes dies.
	Check(t, syscall.Kill(writer, syscall.SIGKILL))
	Eventually(t, func() error {
		return r.db.QueryRow(ctx, `SELECT FROM pg_stat_activity WHERE backend_type = 'walwriter' AND pid <> $1`, writer).Scan()
	})
	r.db.Reset()

	_, err := r.Store.Sandbox(ctx, untold.ID)
	Equal(t, "the error for the create that nobody heard of", err, ErrNotFound)
	Equal(t, "the state of the one that was published", Must(r.Store.Sandbox(ctx, told.ID))(t).State, api.StateCreating)
	r.named("later")
	Equal(t, "the stream", r.read(), "later:>creating")
}

func TestAReplayFromBeforeTheStreamExistedHasAGap(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	r := &reader{tenancy: newTenancy(t, migratedTo(t, url, 13))}
	before := r.named("old")
	r.Store = openStore(t, url)
	r.place(before)
	r.at = Must(r.BookmarkAt(t.Context(), r.Identity.Project, before.CreatedAt))(t)
	Equal(t, "the replay", r.read(), "expired old:creating>running")
}

// migratedTo opens a database that stops at a version.
func migratedTo(t *testing.T, url string, version int64) *Store {
	s := &Store{Must(pgxpool.New(t.Context(), url))(t)}
	t.Cleanup(s.Close)
	provider := Must(goose.NewProvider(goose.DialectPostgres, stdlib.OpenDBFromPool(s.db), Must(fs.Sub(migrations, "migrations"))(t)))(t)
	defer provider.Close()
	Must(provider.UpTo(t.Context(), version))(t)
	return s
}
