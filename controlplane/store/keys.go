package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

const keyPrefix = "yurt_"

// ProjectID names the tenant that everything a key does belongs to.
type ProjectID int64

// Key describes an API key. Its secret is not stored.
type Key struct {
	ID           string     `json:"id"`
	Organisation string     `json:"organisation"`
	Project      string     `json:"project"`
	Name         string     `json:"name"`
	CreatedAt    time.Time  `json:"created_at"`
	RevokedAt    *time.Time `json:"revoked_at,omitempty"`
}

// NewID returns 100 random bits as lowercase letters and digits, starting with
// kind, which must be a letter so that the id is fit for a host name.
func NewID(kind string) string { return kind + strings.ToLower(rand.Text()[:20]) }

// A fast hash is enough, since a key is 192 random bits and cannot be guessed.
func hashKey(secret string) []byte {
	sum := sha256.Sum256([]byte(strings.TrimPrefix(secret, keyPrefix)))
	return sum[:]
}

// CreateKey makes a key, and its organisation and project if they are new. This
// is the only time that the secret is known.
func (s *Store) CreateKey(ctx context.Context, organisation, project, name string) (id, secret string, err error) {
	for label, value := range map[string]string{"organisation": organisation, "project": project, "key": name} {
		if value == "" || len(value) > 128 || value != strings.TrimSpace(value) || !utf8.ValidString(value) {
			return "", "", fmt.Errorf("the %s's name must be 1 to 128 bytes of text, with no space at either end", label)
		}
	}
	random := make([]byte, 24)
	_, _ = rand.Read(random)
	id, secret = NewID("k"), keyPrefix+hex.EncodeToString(random)
	return id, secret, s.exec(ctx, `
		WITH organisation AS (
			INSERT INTO organisations (name) VALUES ($1)
			ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id
		), project AS (
			INSERT INTO projects (organisation_id, name) SELECT id, $2 FROM organisation
			ON CONFLICT (organisation_id, name) DO UPDATE SET name = excluded.name RETURNING id
		)
		INSERT INTO api_keys (id, project_id, name, hash) SELECT $3, id, $4, $5 FROM project`,
		organisation, project, id, name, hashKey(secret))
}

// Authenticate returns ErrNotFound for a key that is unknown or revoked.
func (s *Store) Authenticate(ctx context.Context, secret string) (ProjectID, error) {
	row, err := one[struct{ Project ProjectID }](ctx, s.db, ErrNotFound,
		`SELECT project_id FROM api_keys WHERE hash = $1 AND revoked_at IS NULL`, hashKey(secret))
	return row.Project, err
}

// Keys lists every tenant's keys.
func (s *Store) Keys(ctx context.Context) ([]Key, error) {
	return all[Key](ctx, s.db, `
		SELECT k.id, o.name, p.name, k.name, k.created_at, k.revoked_at
		FROM api_keys k JOIN projects p ON p.id = k.project_id JOIN organisations o ON o.id = p.organisation_id
		ORDER BY k.created_at`)
}

// RevokeKey takes effect with the key's next request.
func (s *Store) RevokeKey(ctx context.Context, id string) error {
	_, err := one[struct{ ID string }](ctx, s.db, fmt.Errorf("there is no key with the id %q", id),
		`UPDATE api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 RETURNING id`, id)
	return err
}
