package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestRaces(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	s, ctx := openStore(t, url), t.Context()
	_, key, err := s.CreateKey(ctx, NewKey{Organisation: "org", Project: "project", Name: "key"})
	Check(t, err)
	project := Must(s.Authenticate(ctx, key))(t).Project
	insert := func(t *testing.T, attempt Attempt) (Sandbox, hostapi.Slot) {
		row := Must(s.InsertSandbox(ctx, Sandbox{ID: NewID("s"), Project: project, Pool: t.Name(), Env: map[string]string{"A": "b"}}, attempt, nil))(t)
		Check(t, s.AddSlot(ctx, Slot{Job: row.ID, Pool: t.Name()}))
		return row, hostapi.Slot{Job: row.ID}
	}
	slotState := func(t *testing.T, job string) (state string) {
		Check(t, s.db.QueryRow(ctx, `SELECT state FROM slots WHERE job = $1`, job).Scan(&state))
		return state
	}

	t.Run("a slot is claimed or retired, never both", func(t *testing.T) {
		for range 50 {
			row, slot := insert(t, Attempt{})
			var racers sync.WaitGroup
			racers.Go(func() { _ = s.RetireSpare(ctx, slot.Job) })
			_, err := s.MarkPlaced(ctx, row.Ref(), slot, "")
			racers.Wait()
			want := map[bool]string{true: "running claimed", false: "creating retired"}[err == nil]
			Equal(t, "the sandbox and its slot", string(Must(s.Sandbox(ctx, row.ID))(t).State)+" "+slotState(t, slot.Job), want)
		}
	})

	t.Run("a claimed slot survives a sweep and goes with its sandbox", func(t *testing.T) {
		row, slot := insert(t, Attempt{})
		Must(s.MarkPlaced(ctx, row.Ref(), slot, ""))(t)
		Check(t, errors.Join(s.RetireSpare(ctx, slot.Job), s.RetireUnrecorded(ctx, []string{slot.Job, "unknown"}), s.ForgetSlot(ctx, slot.Job)))
		Equal(t, "the slots", slotState(t, slot.Job)+" "+slotState(t, "unknown"), "claimed retired")
		Equal(t, "the error of forgetting a running sandbox", s.Forget(ctx, row.Ref()), ErrConflict)
		Must(s.MarkDeleting(ctx, row.ID, "why"))(t)
		Check(t, s.MarkDeleted(ctx, row.ID))
		Equal(t, "the slot", slotState(t, slot.Job), "retired")
		Equal(t, "the variables kept", len(Must(s.Sandbox(ctx, row.ID))(t).Env), 0)
	})

	t.Run("an attempt that was overtaken changes nothing", func(t *testing.T) {
		for _, overtake := range []func(Sandbox) (Sandbox, error){
			func(row Sandbox) (Sandbox, error) { return s.Retarget(ctx, row.Ref(), "other") },
			func(row Sandbox) (Sandbox, error) { return s.MarkDeleting(ctx, row.ID, "why") },
		} {
			row, slot := insert(t, Attempt{})
			Must(overtake(row))(t)
			_, runErr := s.MarkPlaced(ctx, row.Ref(), slot, "")
			_, moveErr := s.Retarget(ctx, row.Ref(), "third")
			for _, err := range []error{runErr, moveErr, s.Forget(ctx, row.Ref()), s.MarkFailed(ctx, Placement{Sandbox: row.Ref(), State: api.StateCreating}, "why")} {
				Equal(t, "the error", err, ErrConflict)
			}
			Equal(t, "the slot", slotState(t, slot.Job), "spare")
		}
	})

	t.Run("an extension never shortens a time to live", func(t *testing.T) {
		for change, want := range map[string]time.Duration{
			`expires_at = now() + '30 minutes'`:                         time.Hour,
			`expires_at = now() + '1 minute'`:                           10 * time.Minute,
			`expires_at = now() - interval '1 s', state = 'running'`:    10 * time.Minute,
			`expires_at = now() - interval '1 s', state = 'suspending'`: time.Hour,
			`expires_at = NULL, state = 'suspended'`:                    time.Hour,
			`expires_at = NULL, ttl = '0'`:                              0,
		} {
			row := Must(s.InsertSandbox(ctx, Sandbox{ID: NewID("s"), Project: project, TTL: time.Hour, OnExpiry: api.ExpirySuspend}, Attempt{}, nil))(t)
			Check(t, s.exec(ctx, `UPDATE sandboxes SET `+change+` WHERE id = $1`, row.ID))
			Equal(t, "the time after "+change, Must(s.Update(ctx, row.ID, Settings{TTL: new(10 * time.Minute), ExtendOnly: true}))(t).TTL, want)
		}
	})

	t.Run("a key holds for one request, in one project, for a day", func(t *testing.T) {
		attempt := Attempt{Project: project, Key: "k", RequestHash: []byte{1}}
		row, _ := insert(t, attempt)
		_, err := s.InsertSandbox(ctx, Sandbox{ID: "second", Project: project}, attempt, nil)
		Equal(t, "the error of a repeat", err, ErrConflict)
		_, err = s.Recall(ctx, Attempt{Project: project, Key: "k", RequestHash: []byte{2}})
		Equal(t, "the code for another request", api.CodeOf(err), api.CodeIdempotencyConflict)
		_, err = s.Recall(ctx, Attempt{Project: project + 1, Key: "k", RequestHash: []byte{1}})
		Equal(t, "the error for another project", err, ErrNotFound)

		age := func(by time.Duration) (Outcome, error) {
			Check(t, errors.Join(s.exec(ctx, `UPDATE idempotency_keys SET created_at = now() - $1::interval`, by), s.ExpireIdempotencyKeys(ctx)))
			return s.Recall(ctx, attempt)
		}
		Equal(t, "the subject", Must(age(23*time.Hour))(t).Subject, row.ID)
		_, err = age(25 * time.Hour)
		Equal(t, "the error after a day", err, ErrNotFound)
	})
}

func TestReplicasMigrateTogetherAndLeadInTurn(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	replicas := make([]*Store, 2)
	var opening errgroup.Group
	for i := range replicas {
		opening.Go(func() (err error) { replicas[i], err = Open(t.Context(), url); return err })
	}
	Check(t, opening.Wait())

	terms, nudges := make(chan int, 2), make(chan int, 2)
	resign := make([]context.CancelFunc, 2)
	var leading sync.WaitGroup
	defer leading.Wait()
	for i, replica := range replicas {
		t.Cleanup(replica.Close)
		var ctx context.Context
		ctx, resign[i] = context.WithCancel(t.Context())
		defer resign[i]()
		leading.Go(func() { _ = replica.Lead(ctx, func() { nudges <- i }, func(context.Context) { terms <- i }) })
	}
	first := <-terms
	Check(t, replicas[1-first].Nudge(t.Context()))
	Equal(t, "the replica nudged", <-nudges, first)
	Equal(t, "the other leaders", len(terms), 0)
	resign[first]()
	Equal(t, "the next leader", <-terms, 1-first)
}

func TestAnOutageIsRetryable(t *testing.T) {
	t.Parallel()
	url, stop := startPostgres(t)
	s := openStore(t, url)
	stop()
	for range 3 {
		_, err := s.Authenticate(t.Context(), keyPrefix+"key")
		Equal(t, "the code of "+err.Error(), api.CodeOf(err), api.CodeUnavailable)
	}
}

func TestAServerOpensItsConnectionsAhead(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	s := Must(OpenWarm(t.Context(), url+"&pool_max_conns=5"))(t)
	t.Cleanup(s.Close)
	Eventually(t, func() error {
		if idle := s.db.Stat().IdleConns(); idle != 5 {
			return fmt.Errorf("%d connections are ready", idle)
		}
		return nil
	})
}
