package store

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	// hasVM is api.State.HasVM in SQL.
	hasVM = ` state IN ('running', 'pausing', 'paused', 'waking', 'suspending') `
	// asSeen matches the row only if it is where the caller saw it. Its arguments are seen's.
	asSeen = ` id = $1 AND step = $2 AND state = $3 `
	// progressed is part of every change of state.
	progressed = ` updated_at = now(), touched_at = now() `
	// timersRestart is for a sandbox that has just begun to run.
	timersRestart = ` idle_at = now() + nullif(idle_timeout, '0'), snapshot_at = now() + nullif(snapshot_interval, '0') `
)

func (s Sandbox) seen(more ...any) []any { return append([]any{s.ID, s.Step, s.State}, more...) }

// Plan is all that is needed to finish a step after a crash. A step is one intent, and
// can lead through suspending, suspended, restoring and waking.
type Plan struct {
	// Before is the state that a failure leads back to. Without one the step is retried.
	Before api.State `json:"before,omitempty"`
	// These are as in hostapi.Capture.
	DiskOnly bool `json:"disk_only,omitempty"`
	OrDisk   bool `json:"or_disk,omitempty"`
	// Idle is set if nobody asked for the suspend, so that even an open stream undoes it.
	Idle bool  `json:"idle,omitempty"`
	Wake *Wake `json:"wake,omitempty"`
	// Kept is set if a failed sandbox's latest snapshot has all that its host had of it.
	Kept bool `json:"kept,omitempty"`
	// Left is where a failed sandbox's disk may still be, while it is restored from a snapshot.
	Left Place `json:"left,omitzero"`
	// ParkedAt is set if the host has already saved and ended the VM.
	ParkedAt time.Time `json:"parked_at,omitzero"`
	// Subject is that of the request's idempotency key, which the step spends.
	Subject string `json:"subject,omitempty"`
	// Failure is why the last step was undone, or why this one has to be retried.
	Failure *api.Problem `json:"failure,omitempty"`
}

// Place is a slot that a sandbox has held.
type Place struct {
	Host       string `json:"host"`
	Job        string `json:"job"`
	Generation int64  `json:"generation"`
}

// Wake is the part of a Plan that makes a new VM.
type Wake struct {
	Boot bool `json:"boot,omitempty"`
	// Rewind is set if the snapshot is not the sandbox as it last was.
	Rewind      bool          `json:"rewind,omitempty"`
	Resources   api.Resources `json:"resources,omitzero"`
	WaitSeconds *float64      `json:"wait_seconds,omitempty"`
}

// spendItsKey is for a statement whose CTE "ended" returns the row of a step that has
// taken effect. A step that fails or is overtaken leaves its key to be tried again.
const spendItsKey = ` spent AS (UPDATE idempotency_keys SET done = true WHERE subject IN (SELECT plan->>'subject' FROM ended)) `

// BeginStep records an intent to pause, wake or suspend, which overtakes any earlier
// one. From then on it is finished whatever becomes of the caller. source is the
// snapshot to go back to afterwards, if any.
func (s *Store) BeginStep(ctx context.Context, seen Sandbox, between api.State, reason string, plan Plan, source string) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		UPDATE sandboxes SET step = step + 1, state = $4, reason = $5, plan = $6, source_id = nullif($7, ''),`+progressed+`
		WHERE`+asSeen+`RETURNING`+sandboxColumns, seen.seen(between, reason, plan, source)...)
}

// FinishStep ends a pause or a wake. A time to live that a suspend outlasts starts
// again with the wake that follows.
func (s *Store) FinishStep(ctx context.Context, seen Sandbox, after api.State) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		WITH ended AS (
			UPDATE sandboxes SET state = $4,`+progressed+`,`+timersRestart+`,
				expires_at = CASE WHEN $4 = 'running' AND on_expiry <> 'delete' AND (expires_at > now()) IS NOT TRUE
					THEN now() + nullif(ttl, '0') ELSE expires_at END
			WHERE`+asSeen+`RETURNING *
		),`+spendItsKey+`SELECT`+sandboxColumns+`FROM ended`, seen.seen(after)...)
}

// UndoStep gives up a suspend or a restore, with a step of its own to the state given.
// A suspend that the time to live asked for is tried again in a minute.
func (s *Store) UndoStep(ctx context.Context, seen Sandbox, state api.State, reason string, failure *api.Problem) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrConflict, `
		UPDATE sandboxes SET step = step + 1, state = $4, reason = $5, plan = $6, source_id = NULL,`+progressed+`,
			host = coalesce(plan #>> '{left,host}', CASE slot_job WHEN '' THEN '' ELSE host END),
			slot_job = coalesce(plan #>> '{left,job}', slot_job), generation = coalesce((plan #> '{left,generation}')::bigint, generation),
			shape = CASE state WHEN 'restoring' THEN coalesce((SELECT shape FROM snapshots WHERE id = snapshot_id), shape) ELSE shape END,
			expires_at = CASE WHEN on_expiry IN ('suspend', 'suspend_disk') AND expires_at < now() THEN now() + interval '1 minute' ELSE expires_at END
		WHERE`+asSeen+`RETURNING`+sandboxColumns, seen.seen(state, reason, Plan{Failure: failure, Kept: seen.Plan.Kept})...)
}

// NoteFailure tells those who wait for a step why it is taking so long.
func (s *Store) NoteFailure(ctx context.Context, seen Sandbox, failure *api.Problem) error {
	seen.Plan.Failure = failure
	return s.exec(ctx, `UPDATE sandboxes SET plan = $4 WHERE`+asSeen, seen.seen(seen.Plan)...)
}

// Touch shows that a sandbox's transition, a fork or a snapshot is still being worked on.
func (s *Store) Touch(ctx context.Context, id string) error {
	return s.exec(ctx, `
		WITH snapshot AS (UPDATE snapshots SET touched_at = now() WHERE id = $1)
		UPDATE sandboxes SET touched_at = now() WHERE id IN (SELECT id FROM sandboxes WHERE id = $1 OR brood = $1 AND brood <> '' FOR NO KEY UPDATE SKIP LOCKED)`, id)
}

// AdoptInterrupted takes over the transitions that nobody has touched for idle.
func (s *Store) AdoptInterrupted(ctx context.Context, idle time.Duration) ([]Sandbox, error) {
	return all[Sandbox](ctx, s.db, `
		UPDATE sandboxes SET touched_at = now() WHERE id IN (
			SELECT id FROM sandboxes
			WHERE (state IN ('creating', 'pausing', 'waking', 'suspending', 'restoring', 'deleting') OR state = 'suspended' AND plan ? 'wake')
				AND touched_at < now() - $1::interval FOR NO KEY UPDATE SKIP LOCKED
		) RETURNING`+sandboxColumns, idle)
}
