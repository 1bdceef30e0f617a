package store

import (
	"context"
	"errors"
)

// SnapshotKey returns a project's wrapped key, or "". With offer set, that becomes the
// key if the project has none.
func (s *Store) SnapshotKey(ctx context.Context, project ProjectID, offer string) (string, error) {
	if offer != "" {
		if err := s.exec(ctx, `UPDATE projects SET snapshot_key = $2 WHERE id = $1 AND snapshot_key = ''`, project, offer); err != nil {
			return "", err
		}
	}
	row, err := one[struct{ Key string }](ctx, s.db, ErrNotFound, `SELECT snapshot_key FROM projects WHERE id = $1`, project)
	return row.Key, err
}

// TokenKey returns the wrapped key of standing tokens, which generate makes if there is none yet.
func (s *Store) TokenKey(ctx context.Context, generate func(context.Context) (string, error)) (string, error) {
	row, err := one[struct{ Wrapped string }](ctx, s.db, ErrNotFound, `SELECT wrapped FROM token_key`)
	if !errors.Is(err, ErrNotFound) {
		return row.Wrapped, err
	}
	if row.Wrapped, err = generate(ctx); err != nil {
		return "", err
	}
	row, err = one[struct{ Wrapped string }](ctx, s.db, ErrConflict, `
		INSERT INTO token_key (wrapped) VALUES ($1) ON CONFLICT (sole) DO UPDATE SET sole = true RETURNING wrapped`, row.Wrapped)
	return row.Wrapped, err
}
