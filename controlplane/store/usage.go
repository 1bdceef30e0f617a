package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

// asHours turns rows of usage_changes into rows like those of usage_hours.
func asHours(changes string) string {
	return ` SELECT project_id, hour, meter, sum(change) AS change, sum(change * extract(epoch FROM at - hour)) AS lateness
		FROM ` + changes + `, date_trunc('hour', at, 'UTC') AS hour, LATERAL (VALUES
			('sandboxes', sandboxes), ('vcpus', vcpus), ('memory_mb', memory_mb), ('stored_bytes', stored_bytes), ('sent_bytes', sent_bytes), ('received_bytes', received_bytes)
		) meters (meter, change) WHERE change <> 0 GROUP BY 1, 2, 3 `
}

// foldUsage leaves every history as it is, and quick to read.
func (s *Store) foldUsage(ctx context.Context) error {
	return s.exec(ctx, `
		WITH taken AS (DELETE FROM usage_changes RETURNING *), parts AS (`+asHours("taken")+`), hours AS (
			INSERT INTO usage_hours AS h SELECT * FROM parts ORDER BY 1, 2, 3
			ON CONFLICT (project_id, hour, meter) DO UPDATE SET change = h.change + excluded.change, lateness = h.lateness + excluded.lateness
		)
		INSERT INTO usage_levels AS l SELECT project_id, meter, sum(change) FROM parts GROUP BY 1, 2 ORDER BY 1, 2
		ON CONFLICT (project_id, meter) DO UPDATE SET level = l.level + excluded.level`)
}

// UsageBetween returns a tenant's usage between each two neighbours of the instants that bounds
// picks, given the database's time. They must rise, and each be a whole hour or that time.
func (s *Store) UsageBetween(ctx context.Context, tenant Tenant, bounds func(now time.Time) ([]time.Time, error)) (periods []api.Period, _ error) {
	// One snapshot, taken before the clock is read, so that it holds no change from after now.
	err := pgx.BeginTxFunc(ctx, s.db, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		clock, err := one[struct{ Now time.Time }](ctx, tx, ErrNotFound, `SELECT clock_timestamp()`)
		if err != nil {
			return err
		}
		instants, err := bounds(clock.Now.UTC())
		if err == nil {
			periods, err = all[api.Period](ctx, tx, usageBetween, tenant.Org, tenant.Project, instants)
		}
		return err
	})
	return periods, explain(err)
}

// usageBetween works back from the present. A meter's level at the end of a period is today's, less
// all later changes. Over the period it counts for that level throughout, less each of the
// period's own changes for the time before it came. The arithmetic is exact until the last cast.
var usageBetween = `
	WITH owners AS (
		SELECT id FROM projects WHERE organisation_id = $1 AND $2::bigint IN (0, id)
	), unfolded AS (` + asHours(`(SELECT * FROM usage_changes WHERE project_id IN (SELECT id FROM owners)) own`) + `
	), levels AS (
		SELECT meter, sum(level) AS level FROM (
			SELECT meter, level FROM usage_levels WHERE project_id IN (SELECT id FROM owners) UNION ALL SELECT meter, change FROM unfolded
		) parts GROUP BY meter
	), hours AS (
		SELECT hour, meter, sum(change) AS change, sum(lateness) AS lateness
		FROM (SELECT * FROM usage_hours WHERE project_id = ANY (ARRAY(SELECT id FROM owners)) UNION ALL SELECT * FROM unfolded) parts
		WHERE hour >= ($3::timestamptz[])[1] GROUP BY 1, 2
	), changes AS (
		SELECT width_bucket(hour, $3::timestamptz[]) AS place, meter, sum(change) AS change, sum(lateness + change * extract(epoch FROM hour)) AS dated
		FROM hours GROUP BY 1, 2
	), periods AS (
		SELECT place, start, extract(epoch FROM start) AS opens, extract(epoch FROM lead(start) OVER (ORDER BY place)) AS closes
		FROM unnest($3::timestamptz[]) WITH ORDINALITY AS bounds (start, place)
	), metered AS (
		SELECT start, closes, meter, change,
			(level - coalesce(sum(change) OVER later, 0)) * (closes - opens) - coalesce(dated - change * opens, 0) AS over_time
		FROM periods LEFT JOIN levels ON true LEFT JOIN changes USING (place, meter)
		WINDOW later AS (PARTITION BY meter ORDER BY place DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
	)
	SELECT start AT TIME ZONE 'UTC',
		coalesce(sum(over_time) FILTER (WHERE meter = 'sandboxes'), 0)::float8,
		coalesce(sum(over_time) FILTER (WHERE meter = 'vcpus'), 0)::float8,
		coalesce(sum(over_time) FILTER (WHERE meter = 'memory_mb'), 0)::float8,
		coalesce(sum(over_time) FILTER (WHERE meter = 'stored_bytes'), 0)::float8,
		coalesce(sum(change) FILTER (WHERE meter = 'sent_bytes'), 0)::bigint,
		coalesce(sum(change) FILTER (WHERE meter = 'received_bytes'), 0)::bigint
	FROM metered WHERE closes IS NOT NULL GROUP BY start ORDER BY start`
