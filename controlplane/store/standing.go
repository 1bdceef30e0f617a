package store

import (
	"context"
	"encoding/hex"
	"errors"
	"time"
)

// StandingSecret spells what a Grant's Derive returned.
func StandingSecret(derived []byte) string {
	return tokenPrefix + hex.EncodeToString(derived[:secretBytes])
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

// StandingToken finds the id of the working one that a key has made for a sandbox.
func (s *Store) StandingToken(ctx context.Context, sandbox, maker string) (string, error) {
	row, err := one[struct{ ID string }](ctx, s.db, ErrNotFound, `
		SELECT id FROM api_keys k WHERE sandbox_id = $1 AND created_by = $2 AND standing AND`+keyWorks+`ORDER BY created_at LIMIT 1`, sandbox, maker)
	return row.ID, err
}

// Standing is a standing token that works.
type Standing struct {
	ID        string
	CreatedAt time.Time
}

// StandingSince lists the newest that were made after an instant, oldest first.
func (s *Store) StandingSince(ctx context.Context, since time.Time, limit int) ([]Standing, error) {
	return all[Standing](ctx, s.db, `SELECT * FROM (
		SELECT id, created_at FROM api_keys k WHERE standing AND created_at > $1 AND`+keyWorks+`ORDER BY created_at DESC LIMIT $2
	) newest ORDER BY created_at`, since, limit)
}
