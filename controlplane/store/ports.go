package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

const maxPorts = 64

// PortRef names one port of one sandbox.
type PortRef struct {
	Sandbox string
	Number  int
}

// Port is an exposed port's row. Its fields are in the order of portColumns.
type Port struct {
	PortRef
	Settings  api.ExposePort
	CreatedAt time.Time
}

const portColumns = ` sandbox_id, port, settings, created_at `

func noPort(ref PortRef) error {
	return api.Problemf(api.CodePortNotFound, "sandbox %s has not exposed port %d; `yurt port expose %[1]s %[2]d` does that", ref.Sandbox, ref.Number)
}

// PutPort exposes a port or replaces its settings. ErrConflict means that the sandbox is
// being deleted, or has been.
func (s *Store) PutPort(ctx context.Context, ref PortRef, settings api.ExposePort, change Change) (port Port, err error) {
	err = s.audited(ctx, &change, func(tx pgx.Tx) (err error) {
		// The lock orders this with a delete, and with other calls that count the ports.
		if _, err := one[struct{}](ctx, tx, ErrConflict, `
			SELECT FROM sandboxes WHERE id = $1 AND state NOT IN ('deleting', 'deleted') FOR NO KEY UPDATE`, ref.Sandbox); err != nil {
			return err
		}
		port, err = one[Port](ctx, tx, api.Problemf(api.CodeTooLarge, "sandbox %s has %d exposed ports, which is the limit; remove one", ref.Sandbox, maxPorts), `
			INSERT INTO ports (sandbox_id, port, settings) SELECT $1, $2, $3
			WHERE (SELECT count(*) FROM ports WHERE sandbox_id = $1 AND port <> $2) < $4
			ON CONFLICT (sandbox_id, port) DO UPDATE SET settings = excluded.settings RETURNING`+portColumns,
			ref.Sandbox, ref.Number, settings, maxPorts)
		return err
	})
	return port, err
}

// Port finds an exposed port.
func (s *Store) Port(ctx context.Context, ref PortRef) (Port, error) {
	return one[Port](ctx, s.db, noPort(ref), `SELECT`+portColumns+`FROM ports WHERE sandbox_id = $1 AND port = $2`, ref.Sandbox, ref.Number)
}

// Ports lists a sandbox's exposed ports, by number.
func (s *Store) Ports(ctx context.Context, sandbox string) ([]Port, error) {
	return all[Port](ctx, s.db, `SELECT`+portColumns+`FROM ports WHERE sandbox_id = $1 ORDER BY port`, sandbox)
}

// RemovePort removes a port with its tokens. It does nothing for an attempt that it has seen.
func (s *Store) RemovePort(ctx context.Context, ref PortRef, attempt Attempt, change Change) error {
	return s.removeOnce(ctx, ref, attempt, change, noPort(ref), `DELETE FROM ports WHERE sandbox_id = $1 AND port = $2 RETURNING port`)
}

// removeOnce runs a statement that takes ref and then args, and returns a port's number.
func (s *Store) removeOnce(ctx context.Context, ref PortRef, attempt Attempt, change Change, ifNone error, sql string, args ...any) error {
	err := s.keyed(ctx, attempt, NewID("p"), func(tx pgx.Tx) error {
		if err := lockPort(ctx, tx, ref); err != nil {
			return err
		}
		if _, err := one[struct{ Number int }](ctx, tx, ifNone, sql, append([]any{ref.Sandbox, ref.Number}, args...)...); err != nil {
			return err
		}
		return change.record(ctx, tx)
	})
	if errors.Is(err, ErrRepeated) {
		_, err = s.Recall(ctx, attempt)
	}
	return err
}

// lockPort orders the changes to a port's tokens.
func lockPort(ctx context.Context, tx pgx.Tx, ref PortRef) error {
	_, err := one[struct{}](ctx, tx, noPort(ref), `SELECT FROM ports WHERE sandbox_id = $1 AND port = $2 FOR UPDATE`, ref.Sandbox, ref.Number)
	return err
}
