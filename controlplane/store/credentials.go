package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

// Owner is a credential's scope. The fields that are narrower than it are zero.
type Owner struct {
	Tenant
	UserID, Sandbox string
}

// Kind names the scope.
func (o Owner) Kind() api.Scope {
	switch {
	case o.Sandbox != "":
		return api.ScopeSandbox
	case o.UserID != "":
		return api.ScopeUser
	case o.Project != 0:
		return api.ScopeProject
	default:
		return api.ScopeOrg
	}
}

// CredentialKey names one credential.
type CredentialKey struct {
	Owner
	Name string
}

// Credential is a credential's row. Its fields are in the order of credentialColumns.
type Credential struct {
	CredentialKey
	Terms     api.Terms
	Version   int64
	UpdatedAt time.Time
}

const (
	keyColumns        = ` organisation_id, project_id, user_id, sandbox_id, name `
	credentialColumns = keyColumns + `, terms, version, updated_at `
	isKey             = ` (` + keyColumns + `) = ($1, $2, $3, $4, $5) `
	// A create that fails leaves no row at all. A sandbox's credentials last while a fork shares them.
	itsSandboxIsGone = ` c.sandbox_id <> '' AND NOT EXISTS (SELECT FROM sandboxes WHERE id = c.sandbox_id AND state <> 'deleted')
		AND NOT EXISTS (SELECT FROM sandboxes WHERE ancestors @> ARRAY[c.sandbox_id] AND state <> 'deleted') `
)

func (k CredentialKey) args(more ...any) []any {
	return append([]any{k.Org, k.Project, k.UserID, k.Sandbox, k.Name}, more...)
}

// SetCredential calls write, which stores the value in Vault, with the row locked,
// so that racing calls reach Vault and the record in the same order.
func (s *Store) SetCredential(ctx context.Context, key CredentialKey, terms api.Terms, change Change, write func() error) (row Credential, err error) {
	// Committed first, since Vault can take the value and the rest still fail. It is
	// then in the audit log all the same, and is purged if nothing refers to it.
	if err := s.audited(ctx, &change, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `
			INSERT INTO credentials (`+keyColumns+`, in_vault) VALUES ($1, $2, $3, $4, $5, true)
			ON CONFLICT (`+keyColumns+`) DO UPDATE SET in_vault = true`, key.args()...)
		return err
	}); err != nil {
		return row, err
	}
	err = pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) (err error) {
		if row, err = one[Credential](ctx, tx, ErrNotFound, `
			UPDATE credentials SET terms = $6, version = version + 1, in_vault = true, updated_at = now()
			WHERE`+isKey+`RETURNING`+credentialColumns, key.args(terms)...); err != nil {
			return err
		}
		return write()
	})
	return row, s.recordFailure(ctx, change, err)
}

// recordFailure follows a change that was logged before it was tried, and explains err.
func (s *Store) recordFailure(ctx context.Context, change Change, err error) error {
	if err != nil {
		change.Action += "_failed"
		_ = s.Record(ctx, change)
	}
	return explain(err)
}

// DeleteCredential needs no Vault, so that a revocation works during its outage. It
// may be repeated, and returns ErrNotFound only for a credential that never existed.
func (s *Store) DeleteCredential(ctx context.Context, key CredentialKey, change Change) error {
	err := s.audited(ctx, &change, func(tx pgx.Tx) error {
		_, err := one[struct{ Name string }](ctx, tx, ErrConflict, `
			UPDATE credentials SET terms = NULL, version = version + 1, updated_at = now()
			WHERE`+isKey+`AND terms IS NOT NULL RETURNING name`, key.args()...)
		return err
	})
	if errors.Is(err, ErrConflict) {
		_, err = one[struct{ Name string }](ctx, s.db, ErrNotFound, `SELECT name FROM credentials WHERE`+isKey+`AND version > 0`, key.args()...)
	}
	return err
}

// Credential returns ErrNotFound for one that has been deleted.
func (s *Store) Credential(ctx context.Context, key CredentialKey) (Credential, error) {
	return one[Credential](ctx, s.db, ErrNotFound, `SELECT`+credentialColumns+`FROM credentials WHERE`+isKey+`AND terms IS NOT NULL`, key.args()...)
}

// Credentials lists those of a project and its organisation after a key, by name.
// With only set, it lists that scope's alone.
func (s *Store) Credentials(ctx context.Context, only *Owner, after CredentialKey, tenant Tenant, limit int) ([]Credential, error) {
	var scope Owner
	if only != nil {
		scope = *only
	}
	after.Org = tenant.Org
	return all[Credential](ctx, s.db, `SELECT`+credentialColumns+`FROM credentials
		WHERE organisation_id = $1 AND (name, project_id, user_id, sandbox_id) > ($5, $2, $3, $4) AND project_id IN (0, $6) AND terms IS NOT NULL
			AND ($7 OR (project_id, user_id, sandbox_id) = ($8, $9, $10))
		ORDER BY name, project_id, user_id, sandbox_id LIMIT $11`,
		after.args(tenant.Project, only == nil, scope.Project, scope.UserID, scope.Sandbox, limit)...)
}

// CredentialsFor lists those with the given names that a sandbox of owner's could use.
func (s *Store) CredentialsFor(ctx context.Context, owner Owner, names []string) ([]Credential, error) {
	return all[Credential](ctx, s.db, `SELECT`+credentialColumns+`FROM credentials
		WHERE organisation_id = $1 AND project_id IN (0, $2) AND user_id IN ('', $3) AND name = ANY ($5) AND terms IS NOT NULL
			AND sandbox_id = ANY ((SELECT ancestors FROM sandboxes WHERE id = $4) || ARRAY['', $4])`,
		owner.Org, owner.Project, owner.UserID, owner.Sandbox, names)
}

// HaveCredentials returns those of the sandboxes that have any of their own, in the same order.
func (s *Store) HaveCredentials(ctx context.Context, sandboxes []string) ([]string, error) {
	return column[string](ctx, s.db, `
		SELECT id FROM unnest($1::text[]) WITH ORDINALITY AS given (id, position)
		WHERE EXISTS (SELECT FROM credentials WHERE sandbox_id = id AND sandbox_id <> '' AND terms IS NOT NULL) ORDER BY position`, sandboxes)
}

// RetireCredentials deletes the credentials of a deleted sandbox, or with "" of all such.
func (s *Store) RetireCredentials(ctx context.Context, sandbox string) ([]CredentialKey, error) {
	return all[CredentialKey](ctx, s.db, `
		UPDATE credentials c SET terms = NULL WHERE $1 IN ('', sandbox_id)
			AND`+itsSandboxIsGone+`
		RETURNING`+keyColumns, pgx.QueryExecModeDescribeExec, sandbox)
}

// Unpurged lists deleted credentials whose value may still be in Vault.
func (s *Store) Unpurged(ctx context.Context) ([]CredentialKey, error) {
	return all[CredentialKey](ctx, s.db, `SELECT`+keyColumns+`FROM credentials WHERE terms IS NULL AND in_vault ORDER BY updated_at LIMIT 1000`)
}

// Purge calls remove, which deletes the value from Vault, unless the credential has been set again.
func (s *Store) Purge(ctx context.Context, key CredentialKey, remove func() error) error {
	err := pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if _, err := one[struct{ Name string }](ctx, tx, ErrConflict,
			`UPDATE credentials SET in_vault = false WHERE`+isKey+`AND terms IS NULL RETURNING name`, key.args()...); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `DELETE FROM credentials c WHERE`+isKey+`AND`+itsSandboxIsGone, key.args()...); err != nil {
			return err
		}
		return remove()
	})
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return explain(err)
}
