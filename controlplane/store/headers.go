package store

import (
	"context"
	"time"
)

// HeaderRules names a set of header rules in Vault.
type HeaderRules struct {
	ID      string
	Project ProjectID
}

const unusedRules = ` (h.holders <= 0 OR h.held_until < now())
	AND NOT EXISTS (SELECT FROM sandboxes WHERE header_rules = h.id) AND NOT EXISTS (SELECT FROM sandboxes WHERE settled_header_rules = h.id) `

// HoldHeaders comes before Vault is written, so that no crash leaves values there that
// nobody knows of. It keeps them from being purged until ReleaseHeaders, or for patience.
func (s *Store) HoldHeaders(ctx context.Context, rules HeaderRules, patience time.Duration) error {
	return s.exec(ctx, `
		INSERT INTO header_rules AS h (id, project_id, holders, held_until) VALUES ($1, $2, 1, now() + $3::interval)
		ON CONFLICT (id) DO UPDATE SET holders = CASE WHEN h.held_until < now() THEN 1 ELSE h.holders + 1 END, held_until = excluded.held_until`,
		rules.ID, rules.Project, patience)
}

// ReleaseHeaders ends one hold.
func (s *Store) ReleaseHeaders(ctx context.Context, id string) error {
	return s.exec(ctx, `UPDATE header_rules SET holders = greatest(holders - 1, 0) WHERE id = $1`, id)
}

// UnusedHeaders lists those that no sandbox has and no call holds.
func (s *Store) UnusedHeaders(ctx context.Context) ([]HeaderRules, error) {
	return all[HeaderRules](ctx, s.db, `SELECT id, project_id FROM header_rules h WHERE`+unusedRules+`LIMIT 1000`)
}

// PurgeHeaders calls remove, which deletes them from Vault, unless they are in use.
func (s *Store) PurgeHeaders(ctx context.Context, id string, remove func() error) error {
	return s.purgeIf(ctx, remove, `DELETE FROM header_rules h WHERE id = $1 AND`+unusedRules+`RETURNING id`, id)
}
