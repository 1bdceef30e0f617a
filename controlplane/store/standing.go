package store

import (
	"context"
	"encoding/hex"
	"time"
)

// StandingSecret spells what a Grant's Derive returned.
func StandingSecret(derived []byte) string {
	return tokenPrefix + hex.EncodeToString(derived[:secretBytes])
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
