package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

// SecretPrefix starts a secret's id, and no secret's name.
const SecretPrefix = "sec_"

// maxSecretsInProject keeps one tenant from filling Vault. Creates that race may pass it by a few.
const maxSecretsInProject = 10_000

// SecretKey names one secret.
type SecretKey struct {
	Project ProjectID
	Name    string
}

// Secret is a named secret's row. Its fields are in the order of secretColumns.
type Secret struct {
	SecretKey
	ID                   string
	Live                 bool
	Version              int64
	Metadata             map[string]string
	CreatedAt, UpdatedAt time.Time
}

const (
	secretColumns = ` project_id, name, id, live, version, metadata, created_at, updated_at `
	isSecret      = ` project_id = $1 AND name = $2 `
)

// Secret finds one by its id or its name, even if it has been deleted.
func (s *Store) Secret(ctx context.Context, project ProjectID, idOrName string) (Secret, error) {
	return one[Secret](ctx, s.db, ErrNotFound, `SELECT`+secretColumns+`FROM secrets WHERE project_id = $1 AND (id = $2 OR name = $2)`, project, idOrName)
}

// Secrets lists those whose names come after one.
func (s *Store) Secrets(ctx context.Context, project ProjectID, after string, limit int) ([]Secret, error) {
	return all[Secret](ctx, s.db, `SELECT`+secretColumns+`FROM secrets WHERE project_id = $1 AND name > $2 AND live ORDER BY name LIMIT $3`, project, after, limit)
}

// AbsentSecrets returns those of the names that the project has no secret for.
func (s *Store) AbsentSecrets(ctx context.Context, project ProjectID, names []string) ([]string, error) {
	return column[string](ctx, s.db, `SELECT given FROM unnest($2::text[]) given WHERE NOT EXISTS (SELECT FROM secrets WHERE project_id = $1 AND name = given AND live)`, project, names)
}

// CreateSecret returns ErrConflict if the name is taken. write stores the value in Vault.
func (s *Store) CreateSecret(ctx context.Context, key SecretKey, metadata map[string]string, change Change, write func() error) (Secret, error) {
	id := NewID(SecretPrefix)
	// Committed first, so that a value which Vault takes is purged if the rest fails.
	if err := s.audited(ctx, &change, func(tx pgx.Tx) error {
		if _, err := one[struct{}](ctx, tx, api.Problemf(api.CodeQuotaExceeded, "a project can have %d secrets; destroy one", maxSecretsInProject),
			`SELECT FROM secrets WHERE project_id = $1 AND live HAVING count(*) < $2`, key.Project, maxSecretsInProject); err != nil {
			return err
		}
		_, err := one[struct{ Name string }](ctx, tx, ErrConflict, `
			INSERT INTO secrets (project_id, name, id) VALUES ($1, $2, $3)
			ON CONFLICT (project_id, name) DO UPDATE SET in_vault = true WHERE NOT secrets.live RETURNING name`, key.Project, key.Name, id)
		return err
	}); err != nil {
		return Secret{}, err
	}
	return s.writeSecret(ctx, change, write, `id = $3, live = true, version = 1, metadata = $4, created_at = now() WHERE`+isSecret+`AND NOT live`,
		key.Project, key.Name, id, orEmpty(metadata))
}

// UpdateSecret keeps the metadata if that is nil, and returns ErrConflict if the secret has been deleted.
func (s *Store) UpdateSecret(ctx context.Context, id string, metadata map[string]string, change Change, write func() error) (Secret, error) {
	// Logged first, since Vault can take the value and the rest still fail.
	if err := s.Record(ctx, change); err != nil {
		return Secret{}, err
	}
	return s.writeSecret(ctx, change, write, `version = version + 1, metadata = CASE WHEN $2 THEN metadata ELSE $3 END WHERE id = $1 AND live`,
		id, metadata == nil, orEmpty(metadata))
}

// writeSecret calls write with the row locked, so that racing calls reach Vault and the record in the same order.
func (s *Store) writeSecret(ctx context.Context, change Change, write func() error, update string, args ...any) (row Secret, err error) {
	err = pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) (err error) {
		if row, err = one[Secret](ctx, tx, ErrConflict,
			`UPDATE secrets SET revision = revision + 1, in_vault = true, updated_at = now(), `+update+` RETURNING`+secretColumns, args...); err != nil {
			return err
		}
		return write()
	})
	return row, s.recordFailure(ctx, change, err)
}

// DeleteSecret needs no Vault, so that a revocation works during its outage. ErrConflict means that it is gone already.
func (s *Store) DeleteSecret(ctx context.Context, id string, change Change) error {
	return s.audited(ctx, &change, func(tx pgx.Tx) error {
		_, err := one[struct{ Name string }](ctx, tx, ErrConflict, `
			UPDATE secrets SET live = false, revision = revision + 1, metadata = '{}', updated_at = now() WHERE id = $1 AND live RETURNING name`, id)
		return err
	})
}

// UnpurgedSecrets lists deleted secrets whose value may still be in Vault.
func (s *Store) UnpurgedSecrets(ctx context.Context) ([]SecretKey, error) {
	return all[SecretKey](ctx, s.db, `SELECT project_id, name FROM secrets WHERE NOT live AND in_vault ORDER BY updated_at LIMIT 1000`)
}

// PurgeSecret calls remove, which deletes the value from Vault, unless the name is in use again.
func (s *Store) PurgeSecret(ctx context.Context, key SecretKey, remove func() error) error {
	return s.purgeIf(ctx, remove, `UPDATE secrets SET in_vault = false WHERE`+isSecret+`AND NOT live RETURNING name`, key.Project, key.Name)
}

// UsingSecret lists, by host, the sandboxes that may have traffic and whose header rules name the secret.
func (s *Store) UsingSecret(ctx context.Context, key SecretKey) (map[string][]string, error) {
	return s.byHost(ctx, `SELECT s.host, s.id FROM sandboxes s
		WHERE s.project_id = $1 AND s.header_rules IS NOT NULL AND`+mayHaveTraffic+`AND $2 = ANY (`+namedSecrets+`)`, key.Project, key.Name)
}
