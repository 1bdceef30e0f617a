package store

import (
	"context"
	"time"
)

// NoteGrant comes before each grant, so that no crash leaves Vault an entity that nobody knows of.
func (s *Store) NoteGrant(ctx context.Context, sandbox string) error {
	return s.exec(ctx, `INSERT INTO vault_identities (sandbox_id) VALUES ($1) ON CONFLICT (sandbox_id) DO UPDATE SET granted_at = now()`, sandbox)
}

// HasIdentity reports whether a sandbox was ever given a grant.
func (s *Store) HasIdentity(ctx context.Context, sandbox string) (has bool, err error) {
	err = s.db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM vault_identities WHERE sandbox_id = $1)`, sandbox).Scan(&has)
	return has, explain(err)
}

// EndedIdentities lists the sandboxes that have no VM, and no grant younger than age.
func (s *Store) EndedIdentities(ctx context.Context, age time.Duration) ([]string, error) {
	return column[string](ctx, s.db, `
		SELECT sandbox_id FROM vault_identities WHERE granted_at < now() - $1::interval
			AND NOT EXISTS (SELECT FROM sandboxes WHERE id = sandbox_id AND (state IN ('creating', 'restoring') OR`+hasVM+`)) LIMIT 1000`, age)
}

// DropIdentity records that Vault has forgotten a sandbox, unless it has had a grant within age.
func (s *Store) DropIdentity(ctx context.Context, sandbox string, age time.Duration) error {
	return s.exec(ctx, `DELETE FROM vault_identities WHERE sandbox_id = $1 AND granted_at < now() - $2::interval`, sandbox, age)
}
