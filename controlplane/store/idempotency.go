package store

import (
	"bytes"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

// Attempt is a request that carries an idempotency key.
type Attempt struct {
	Project     ProjectID
	Key         string
	RequestHash []byte
	// Token is set if a sandbox's token made the request. Its keys are apart from all others.
	Token string
}

const insertAttempt = `INSERT INTO idempotency_keys (project_id, token_id, key, request_hash, subject) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING `

// isAttempt takes the arguments of args.
const isAttempt = ` project_id = $1 AND token_id = $2 AND key = $3 `

func (a Attempt) args(more ...any) []any { return append([]any{a.Project, a.Token, a.Key}, more...) }

// Outcome is how far the first request with a key got.
type Outcome struct {
	Subject string
	Done    bool
}

// Recall returns ErrNotFound for a new key, and refuses one that came with
// another request.
func (s *Store) Recall(ctx context.Context, attempt Attempt) (Outcome, error) {
	row, err := one[struct {
		Outcome
		RequestHash []byte
	}](ctx, s.db, ErrNotFound,
		`SELECT subject, done, request_hash FROM idempotency_keys WHERE`+isAttempt, attempt.args()...)
	if err == nil && !bytes.Equal(row.RequestHash, attempt.RequestHash) {
		err = api.Problemf(api.CodeIdempotencyConflict, "the Idempotency-Key %q came with a different request in the last 24 hours; use a new key", attempt.Key)
	}
	return row.Outcome, err
}

// Begin ties a new key to subject, or returns what a known key is tied to.
func (s *Store) Begin(ctx context.Context, attempt Attempt, subject string) (Outcome, error) {
	err := s.change(ctx, insertAttempt, attempt.args(attempt.RequestHash, subject)...)
	if errors.Is(err, ErrConflict) {
		return s.Recall(ctx, attempt)
	}
	return Outcome{Subject: subject}, err
}

// ErrRepeated means that the attempt's key is tied to something already.
var ErrRepeated = errors.New("the request has been made before")

// keyed commits work and the attempt's tie to subject, or neither.
func (s *Store) keyed(ctx context.Context, attempt Attempt, subject string, work func(pgx.Tx) error) error {
	return explain(pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if attempt.Key != "" {
			if _, err := one[struct{ Key string }](ctx, tx, ErrRepeated, insertAttempt+`RETURNING key`, attempt.args(attempt.RequestHash, subject)...); err != nil {
				return err
			}
		}
		return work(tx)
	}))
}

// HasKey reports whether a caller could ask for subject by an idempotency key.
func (s *Store) HasKey(ctx context.Context, subject string) (bool, error) {
	rows, err := all[struct{ Key string }](ctx, s.db, `SELECT key FROM idempotency_keys WHERE subject = $1`, subject)
	return len(rows) > 0, err
}

// Finish records that the key's request took effect.
func (s *Store) Finish(ctx context.Context, attempt Attempt) error {
	return s.exec(ctx, `UPDATE idempotency_keys SET done = true WHERE`+isAttempt, attempt.args()...)
}

// ExpireIdempotencyKeys forgets those older than 24 hours.
func (s *Store) ExpireIdempotencyKeys(ctx context.Context) error {
	return s.exec(ctx, `DELETE FROM idempotency_keys WHERE created_at < now() - interval '24 hours'`)
}
