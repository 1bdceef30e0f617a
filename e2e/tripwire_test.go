package e2e_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// layTripwires makes each write of a state wait, uncommitted, for as long as a test
// holds the lock that is named "table.state". The services need no hooks for it.
func layTripwires(t *testing.T) {
	Must(database(t).Exec(t.Context(), `
		CREATE FUNCTION tripwire() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			IF TG_OP = 'INSERT' OR NEW.state <> OLD.state THEN
				PERFORM pg_advisory_xact_lock_shared(1, hashtext(TG_TABLE_NAME || '.' || NEW.state));
			END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER tripwire AFTER INSERT OR UPDATE OF state ON sandboxes FOR EACH ROW EXECUTE FUNCTION tripwire();
		CREATE TRIGGER tripwire AFTER INSERT OR UPDATE OF state ON snapshots FOR EACH ROW EXECUTE FUNCTION tripwire()`))(t)
	t.Cleanup(func() { Must(database(t).Exec(context.Background(), `DROP FUNCTION tripwire CASCADE`))(t) })
}

// killAt kills a process when a step is next written: at that instant, with the write
// committed or lost, or a little later, within the work that follows. sprung waits for that.
func killAt(t *testing.T, step, victim string, random *rand.Rand) (sprung func()) {
	db, pid, ctx := database(t), pidOf(t, victim), t.Context()
	Must(db.Exec(ctx, `SELECT pg_advisory_lock(1, hashtext($1))`, step))(t)
	lose, delay := random.IntN(2) == 0, time.Duration(max(0, random.IntN(800)-400))*time.Millisecond
	done := make(chan error, 1)
	go func() {
		defer db.Close(ctx)
		writer := 0
		for began := time.Now(); writer == 0; time.Sleep(5 * time.Millisecond) {
			err := db.QueryRow(ctx, `SELECT coalesce(max(pid), 0) FROM pg_locks WHERE locktype = 'advisory' AND classid = 1 AND NOT granted`).Scan(&writer)
			if err != nil || time.Since(began) > Patience {
				done <- errors.Join(errors.New("the call never wrote "+step), err)
				return
			}
		}
		if delay > 0 {
			_ = db.Close(ctx)
			time.Sleep(delay)
		}
		kill(t, pid)
		if delay == 0 && lose && victim == stack.Control {
			_, _ = db.Exec(ctx, `SELECT pg_terminate_backend($1, 10000)`, writer)
		}
		done <- nil
	}()
	return func() { Check(t, <-done) }
}
