package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

// Change is an administrative act, which is logged in the transaction that makes it.
type Change struct {
	Tenant
	Actor, Action, Detail       string
	Sandbox, UserID, Credential string
}

// asJSON spells a setting for a Change's Detail.
func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (c Change) record(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, `
		INSERT INTO audit_events (id, organisation_id, project_id, verdict, actor, action, detail, sandbox, user_id, credential)
		VALUES ($1, $2, $3, 'changed', $4, $5, $6, $7, $8, $9)`,
		NewID("e"), c.Org, c.Project, c.Actor, c.Action, c.Detail, c.Sandbox, c.UserID, c.Credential)
	return err
}

// audited commits work and the change that it describes, or neither.
func (s *Store) audited(ctx context.Context, change *Change, work func(pgx.Tx) error) error {
	return explain(pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if err := work(tx); err != nil {
			return err
		}
		return change.record(ctx, tx)
	}))
}

// Record logs a change that was made outside the database.
func (s *Store) Record(ctx context.Context, change Change) error {
	return s.audited(ctx, &change, func(pgx.Tx) error { return nil })
}

// AddAuditEvents stores a gateway's events, once however often they come. The
// record says whose they are. A gateway cannot log for a sandbox that it never had, nor
// an administrative change.
func (s *Store) AddAuditEvents(ctx context.Context, host string, events []api.AuditEvent) error {
	if len(events) == 0 {
		return nil
	}
	return s.exec(ctx, `
		INSERT INTO audit_events (id, organisation_id, project_id, at, verdict, sandbox, user_id, credential, protocol, host, port, method, path, rule, count)
		SELECT e.id, p.organisation_id, p.id, e.at, e.verdict, s.id, s.user_id, coalesce(e.credential, ''), coalesce(e.protocol, ''),
			coalesce(e.host, ''), coalesce(e.port, 0), coalesce(e.method, ''), coalesce(e.path, ''), coalesce(e.rule, ''), coalesce(e.count, 0)
		FROM jsonb_populate_recordset(NULL::audit_events, $1) e JOIN sandboxes s ON s.id = e.sandbox JOIN projects p ON p.id = s.project_id
		WHERE e.verdict <> 'changed' AND (s.host = $2 OR $2 = ANY (s.past_hosts))
		ON CONFLICT DO NOTHING`, events, host)
}

// AuditEvents lists a project's events and its organisation's own, newest first,
// from just before the event with the given time and id.
func (s *Store) AuditEvents(ctx context.Context, tenant Tenant, filter api.AuditFilter, before time.Time, beforeID string, limit int) ([]api.AuditEvent, error) {
	// One ordered scan for each owner, and planned anew, since the filters decide the index.
	return all[api.AuditEvent](ctx, s.db, `
		SELECT e.* FROM unnest(ARRAY[0, $2::bigint]) AS owner, LATERAL (
			SELECT id, at, verdict, sandbox, user_id, credential, protocol, host, port, method, path, rule, count, actor, action, detail
			FROM audit_events
			WHERE organisation_id = $1 AND project_id = owner AND (at, id) < ($3, $4) AND at >= $5
				AND ($6 = '' OR sandbox = $6) AND ($7 = '' OR user_id = $7) AND ($8 = '' OR credential = $8)
				AND ($9 = '' OR host = $9) AND ($10 = '' OR actor = $10) AND ($11 = '' OR verdict = $11)
			ORDER BY at DESC, id DESC LIMIT $12
		) e ORDER BY at DESC, id DESC LIMIT $12`, pgx.QueryExecModeDescribeExec,
		tenant.Org, tenant.Project, before, beforeID, filter.Since,
		filter.Sandbox, filter.UserID, filter.Credential, filter.Host, filter.Actor, filter.Verdict, limit)
}

// ExpireAuditEvents deletes in batches, so that a backlog holds no long transaction.
func (s *Store) ExpireAuditEvents(ctx context.Context, retention time.Duration) error {
	for {
		tag, err := s.db.Exec(ctx, `
			DELETE FROM audit_events WHERE id IN (SELECT id FROM audit_events WHERE at < now() - $1::interval LIMIT 10000)`, retention)
		if err != nil || tag.RowsAffected() == 0 {
			return explain(err)
		}
	}
}
