package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
)

// Slot is a Nomad job that was started for a pool.
type Slot struct {
	Job, Pool string
	// Revision tells which version of the pool's job it came from.
	Revision int64
}

// Demand is the sandboxes that wait on one pool.
type Demand struct {
	Pool  string
	Shape task.Shape
	Count int
}

// Ledger returns the unclaimed slots, oldest first and pending ones included, and
// the creates that want one. Both are as of one instant, since a claim changes both.
func (s *Store) Ledger(ctx context.Context) (spare []Slot, demand []Demand, err error) {
	err = pgx.BeginTxFunc(ctx, s.db, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if spare, err = all[Slot](ctx, tx, `SELECT job, pool, revision FROM slots WHERE state = 'spare'
			AND NOT EXISTS (SELECT FROM hosts WHERE name = stranded_on AND lost) ORDER BY created_at`); err != nil {
			return err
		}
		// A fork's slots wait for its capture: starting them would starve the parent, whose commands are held up meanwhile.
		demand, err = all[Demand](ctx, tx, `
			SELECT pool, shape, count(*) FROM sandboxes WHERE`+placing+`
			AND NOT EXISTS (SELECT FROM snapshots WHERE id = source_id AND state = 'capturing') GROUP BY pool, shape`)
		return err
	})
	return spare, demand, err
}

// AddSlot records a job that has just been submitted.
func (s *Store) AddSlot(ctx context.Context, slot Slot) error {
	return s.exec(ctx, `INSERT INTO slots (job, pool, revision, state) VALUES ($1, $2, $3, 'spare') ON CONFLICT DO NOTHING`,
		slot.Job, slot.Pool, slot.Revision)
}

// RetireSpare condemns a slot, unless a create has claimed it.
func (s *Store) RetireSpare(ctx context.Context, job string) error {
	return s.exec(ctx, `UPDATE slots SET state = 'retired' WHERE job = $1 AND state = 'spare'`, job)
}

// RetireUnrecorded condemns those of jobs that have no row, as a crash between
// submitting and recording leaves them. No create can have been given one.
func (s *Store) RetireUnrecorded(ctx context.Context, jobs []string) error {
	return s.exec(ctx, `
		INSERT INTO slots (job, pool, revision, state) SELECT unnest($1::text[]), '', 0, 'retired' ON CONFLICT DO NOTHING`, jobs)
}

// RetiredSlots lists the jobs that have yet to be removed from Nomad.
func (s *Store) RetiredSlots(ctx context.Context) ([]Slot, error) {
	return all[Slot](ctx, s.db, `SELECT job, pool, revision FROM slots WHERE state = 'retired' ORDER BY created_at`)
}

// ForgetSlot drops a retired slot whose job is gone.
func (s *Store) ForgetSlot(ctx context.Context, job string) error {
	return s.exec(ctx, `DELETE FROM slots WHERE job = $1 AND state = 'retired'`, job)
}

// PoolProblem is why a pool cannot fill.
type PoolProblem struct {
	Pool   string
	Code   api.Code
	Detail string
	At     time.Time
}

// SetPoolProblem replaces the pool's problem.
func (s *Store) SetPoolProblem(ctx context.Context, pool string, problem *api.Problem) error {
	return s.exec(ctx, `
		INSERT INTO pool_problems (pool, code, detail) VALUES ($1, $2, $3)
		ON CONFLICT (pool) DO UPDATE SET code = $2, detail = $3, at = now()`, pool, problem.Code, problem.Detail)
}

// ClearPoolProblem says that the pool is well.
func (s *Store) ClearPoolProblem(ctx context.Context, pool string) error {
	return s.exec(ctx, `DELETE FROM pool_problems WHERE pool = $1`, pool)
}

// PoolProblems maps each troubled pool's name to its problem.
func (s *Store) PoolProblems(ctx context.Context) (map[string]PoolProblem, error) {
	rows, err := all[PoolProblem](ctx, s.db, `SELECT pool, code, detail, at FROM pool_problems`)
	problems := map[string]PoolProblem{}
	for _, row := range rows {
		problems[row.Pool] = row
	}
	return problems, err
}
