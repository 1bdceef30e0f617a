package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Residents lists the sandboxes at rest on a host, the failed ones first.
func (s *Store) Residents(ctx context.Context, host string) ([]Sandbox, error) {
	return all[Sandbox](ctx, s.db, `SELECT`+sandboxColumns+`FROM sandboxes
		WHERE host = $1 AND state <> 'deleted' AND slot_job <> '' AND (state = 'failed' OR`+atRest+`) ORDER BY state <> 'failed', updated_at`, host)
}

// MarkKept takes a failed sandbox off its host, with the step's snapshots as all that it
// had there. With "" the host had nothing.
func (s *Store) MarkKept(ctx context.Context, seen Sandbox, snapshot string) error {
	return explain(pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if _, err := one[struct{ ID string }](ctx, tx, ErrConflict, `
			UPDATE sandboxes SET snapshot_id = coalesce(nullif($4, ''), snapshot_id), plan = $5,`+leavingItsHost+`WHERE`+asSeen+`RETURNING id`,
			seen.seen(snapshot, Plan{Kept: snapshot != ""})...); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, advanceVolumes, seen.ID, seen.Step)
		return err
	}))
}

// StrandSpares takes a lost host's unclaimed slots out of their pools, for as long as it is lost.
func (s *Store) StrandSpares(ctx context.Context, host string, jobs []string) error {
	return s.exec(ctx, `UPDATE slots SET stranded_on = $1 WHERE job = ANY ($2) AND state = 'spare' AND stranded_on IS NULL`, host, jobs)
}

// RetireSpares condemns those of these slots that no create has claimed.
func (s *Store) RetireSpares(ctx context.Context, jobs []string) error {
	return s.exec(ctx, `UPDATE slots SET state = 'retired' WHERE job = ANY ($1) AND state = 'spare'`, jobs)
}
