package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

// The triggers of the migration 00007 enforce quotas, and raise these.
const overQuota, projectDeleted = "YQ001", "YQ002"

// usageOf is the api.Usage of an array of projects' ids.
func usageOf(projects string) string {
	return ` (SELECT jsonb_object_agg(what, quota_used(what, ` + projects + `))
		FROM unnest('{sandboxes,running_sandboxes,memory_mb,stored_bytes}'::text[]) what) `
}

// SetQuota replaces a project's or an organisation's. What is already over it stays.
func (s *Store) SetQuota(ctx context.Context, tenant Tenant, quota api.Quota, actor string) error {
	what, id, deleted := tenant.row()
	change := Change{Tenant: tenant, Actor: actor, Action: "quota.set", Detail: "scope " + what + ", " + asJSON(quota)}
	return s.audited(ctx, &change, func(tx pgx.Tx) error {
		if _, err := one[struct{ ID int64 }](ctx, tx, deleted, `UPDATE `+what+`s SET quota = $2 WHERE id = $1 AND deleted_at IS NULL RETURNING id`, id, quota); err != nil {
			return err
		}
		// A wait that was earned under the old rate would hold under the new.
		_, err := tx.Exec(ctx, `DELETE FROM allowances WHERE owner = $1`, fmt.Sprint(what, " ", id))
		return err
	})
}

// FoldTallies leaves each project's usage as it is, and in one row, so that it is quick to read.
// It folds the changes to their histories too.
func (s *Store) FoldTallies(ctx context.Context) error {
	err := s.exec(ctx, `
		WITH parts AS (DELETE FROM tallies WHERE project_id = ANY (ARRAY(SELECT DISTINCT project_id FROM tallies WHERE NOT folded)) RETURNING *)
		INSERT INTO tallies SELECT project_id, sum(sandboxes), sum(running), sum(memory_mb), true FROM parts GROUP BY project_id`)
	return errors.Join(err, s.foldUsage(ctx))
}

// SetOwnBytes records what a snapshot counts for.
func (s *Store) SetOwnBytes(ctx context.Context, snapshot string, bytes int64) error {
	return s.exec(ctx, `UPDATE snapshots SET own_bytes = $2 WHERE id = $1`, snapshot, bytes)
}

// quotaExceeded words the detail of an overQuota error.
func quotaExceeded(detail string) error {
	var over struct {
		Level, What string
		Limit, Used int64
	}
	if err := json.Unmarshal([]byte(detail), &over); err != nil {
		return err
	}
	state, fix := fmt.Sprint("this call needs at least ", over.Used), "suspend or delete a sandbox"
	switch {
	case over.What == "sandboxes":
		fix = "delete a sandbox"
	case over.What == "stored_bytes" && over.Used < over.Limit:
		state, fix = "the snapshots that are being taken could fill it", "wait for them"
	case over.What == "stored_bytes":
		state, fix = fmt.Sprint("this call needs more, or room beyond ", over.Used), "delete snapshots, volumes or suspended sandboxes"
	}
	raiser := map[string]string{"project": "an admin", "organisation": "the operator", "MCP server": "whoever configured it"}[over.Level]
	return api.Problemf(api.CodeQuotaExceeded, "the %s's quota of %s is %d, and %s; %s, or ask %s to raise it", over.Level, over.What, over.Limit, state, fix, raiser)
}
