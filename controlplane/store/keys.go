package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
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
	Role         string     `json:"role"`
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

// NewKey asks for an API key.
type NewKey struct {
	Organisation, Project, Name string
	// Admin lets it change ceilings and the organisation's credentials.
	Admin bool
	// Actor is who asks, for the audit log.
	Actor string
}

// CreateKey makes a key, and its organisation and project if they are new. This
// is the only time that the secret is known.
func (s *Store) CreateKey(ctx context.Context, key NewKey) (id, secret string, err error) {
	for label, value := range map[string]string{"organisation": key.Organisation, "project": key.Project, "key": key.Name} {
		if value == "" || len(value) > 128 || value != strings.TrimSpace(value) || !utf8.ValidString(value) {
			return "", "", fmt.Errorf("the %s's name must be 1 to 128 bytes of text, with no space at either end", label)
		}
	}
	if strings.Contains(key.Organisation, "/") {
		// "organisation/project" must name one project, since operators open ranges by it.
		return "", "", errors.New("the organisation's name cannot contain a slash")
	}
	random := make([]byte, 24)
	_, _ = rand.Read(random)
	id, secret = NewID("k"), keyPrefix+hex.EncodeToString(random)
	role := map[bool]string{false: "member", true: "admin"}[key.Admin]
	change := Change{Actor: key.Actor, Action: "key.create", Detail: fmt.Sprintf("%s, named %q, as %s", id, key.Name, role)}
	return id, secret, s.audited(ctx, &change, func(tx pgx.Tx) (err error) {
		change.Tenant, err = one[Tenant](ctx, tx, ErrNotFound, `
			WITH organisation AS (
				INSERT INTO organisations (name) VALUES ($1)
				ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id
			), project AS (
				INSERT INTO projects (organisation_id, name) SELECT id, $2 FROM organisation
				ON CONFLICT (organisation_id, name) DO UPDATE SET name = excluded.name RETURNING organisation_id, id
			), key AS (
				INSERT INTO api_keys (id, project_id, name, hash, role) SELECT $3, id, $4, $5, $6 FROM project
			)
			SELECT * FROM project`,
			key.Organisation, key.Project, id, key.Name, hashKey(secret), role)
		return err
	})
}

// Identity is whose an API key is.
type Identity struct {
	Tenant
	KeyID string
	Admin bool
}

// Authenticate returns ErrNotFound for a key that is unknown or revoked.
func (s *Store) Authenticate(ctx context.Context, secret string) (Identity, error) {
	return one[Identity](ctx, s.db, ErrNotFound, `
		SELECT p.organisation_id, p.id, k.id, k.role = 'admin' FROM api_keys k JOIN projects p ON p.id = k.project_id
		WHERE k.hash = $1 AND k.revoked_at IS NULL`, hashKey(secret))
}

// Tenant finds a project by its names, or with no project an organisation.
func (s *Store) Tenant(ctx context.Context, organisation, project string) (Tenant, error) {
	return one[Tenant](ctx, s.db, fmt.Errorf("there is no %q; `yurt key ls` shows the organisations and projects", path.Join(organisation, project)), `
		SELECT o.id, coalesce(p.id, 0) FROM organisations o LEFT JOIN projects p ON p.organisation_id = o.id AND p.name = $2
		WHERE o.name = $1 AND ($2 = '' OR p.id IS NOT NULL)`, organisation, project)
}

// Keys lists every tenant's keys.
func (s *Store) Keys(ctx context.Context) ([]Key, error) {
	return all[Key](ctx, s.db, `
		SELECT k.id, o.name, p.name, k.name, k.role, k.created_at, k.revoked_at
		FROM api_keys k JOIN projects p ON p.id = k.project_id JOIN organisations o ON o.id = p.organisation_id
		ORDER BY k.created_at`)
}

// RevokeKey takes effect with the key's next request.
func (s *Store) RevokeKey(ctx context.Context, id, actor string) error {
	change := Change{Actor: actor, Action: "key.revoke", Detail: id}
	return s.audited(ctx, &change, func(tx pgx.Tx) (err error) {
		change.Tenant, err = one[Tenant](ctx, tx, fmt.Errorf("there is no key with the id %q", id), `
			UPDATE api_keys k SET revoked_at = coalesce(revoked_at, now()) FROM projects p
			WHERE k.id = $1 AND p.id = k.project_id RETURNING p.organisation_id, p.id`, id)
		return err
	})
}
