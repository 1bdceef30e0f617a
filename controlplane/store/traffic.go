package store

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// AddTraffic adds a gateway's counts to its sandboxes' traffic and their projects' usage, once
// however often they come. A gateway cannot count for a sandbox that it never had, nor ahead
// of the database's clock. Rows are written in one order, since two hosts may count for the same sandboxes.
func (s *Store) AddTraffic(ctx context.Context, host string, batch hostapi.TrafficBatch) error {
	return s.exec(ctx, `
		WITH unseen AS (
			INSERT INTO traffic_streams AS t VALUES ($1, $2, $3)
			ON CONFLICT (host, stream) DO UPDATE SET batch = excluded.batch WHERE t.batch < excluded.batch RETURNING 1
		), counts AS (
			SELECT s.project_id, c.sandbox, c.host, c.port, c.protocol, c.connections, c.sent_bytes, c.received_bytes, least(c.last_at, now()) AS last_at
			FROM jsonb_to_recordset($4) c (sandbox text, host text, port integer, protocol text, connections bigint, sent_bytes bigint, received_bytes bigint, last_at timestamptz)
			JOIN sandboxes s ON s.id = c.sandbox
			WHERE EXISTS (SELECT FROM unseen) AND (s.host = $1 OR $1 = ANY (s.past_hosts)) AND least(c.connections, c.sent_bytes, c.received_bytes) >= 0
		), used AS (
			INSERT INTO usage_changes (project_id, at, sent_bytes, received_bytes)
			SELECT project_id, date_trunc('hour', last_at, 'UTC'), sum(sent_bytes), sum(received_bytes) FROM counts GROUP BY 1, 2
		), marked AS (
			SELECT *, min(last_at) OVER (PARTITION BY sandbox, host, port, protocol) AS first_at,
				host <> '' AND (SELECT true FROM traffic t WHERE (t.sandbox_id, t.host, t.port, t.protocol) = (c.sandbox, c.host, c.port, c.protocol)) IS NULL AS novel
			FROM counts c
		), queued AS (
			SELECT *, CASE WHEN novel THEN dense_rank() OVER (PARTITION BY sandbox, novel ORDER BY first_at, host, port, protocol) END AS place FROM marked
		), judged AS (
			-- Windows and not joins, since the planner cannot tell how long a batch is.
			SELECT *, place + max(CASE place WHEN 1 THEN (SELECT count(*) FROM traffic WHERE sandbox_id = sandbox AND host <> '') END) OVER (PARTITION BY sandbox) > $5 AS lumped
			FROM queued
		)
		INSERT INTO traffic AS t (sandbox_id, host, port, protocol, connections, sent_bytes, received_bytes, last_at)
		SELECT sandbox, CASE WHEN lumped THEN '' ELSE host END, CASE WHEN lumped THEN 0 ELSE port END, CASE WHEN lumped THEN '' ELSE protocol END,
			sum(connections), sum(sent_bytes), sum(received_bytes), max(last_at)
		FROM judged GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
		ON CONFLICT (sandbox_id, host, port, protocol) DO UPDATE SET connections = t.connections + excluded.connections,
			sent_bytes = t.sent_bytes + excluded.sent_bytes, received_bytes = t.received_bytes + excluded.received_bytes, last_at = greatest(t.last_at, excluded.last_at)`,
		host, batch.Stream, batch.Number, batch.Counts, api.MaxDestinations)
}

// Traffic lists a sandbox's destinations, most recent first.
func (s *Store) Traffic(ctx context.Context, sandbox string) ([]api.Destination, error) {
	return all[api.Destination](ctx, s.db, `
		SELECT host, port, protocol, connections, sent_bytes, received_bytes, last_at AT TIME ZONE 'UTC' FROM traffic
		WHERE sandbox_id = $1 ORDER BY last_at DESC, host, port, protocol`, sandbox)
}

// ExpireTraffic forgets the destinations of sandboxes that were deleted longer ago than retention.
// Any other row that is that old is put off, so that it is not looked at in every pass.
func (s *Store) ExpireTraffic(ctx context.Context, retention time.Duration) error {
	const same = ` (t.sandbox_id, t.host, t.port, t.protocol) = (due.sandbox_id, due.host, due.port, due.protocol) `
	for {
		done, err := one[struct{ Rows int }](ctx, s.db, ErrNotFound, `
			WITH due AS (
				SELECT t.sandbox_id, t.host, t.port, t.protocol, CASE s.state WHEN 'deleted' THEN s.updated_at ELSE now() END AS since
				FROM traffic t JOIN sandboxes s ON s.id = t.sandbox_id WHERE kept_since < now() - $1::interval LIMIT 10000 FOR UPDATE OF t SKIP LOCKED
			), expired AS (
				DELETE FROM traffic t USING due WHERE`+same+`AND since < now() - $1::interval
			), kept AS (
				UPDATE traffic t SET kept_since = since FROM due WHERE`+same+`AND since >= now() - $1::interval
			)
			SELECT count(*) FROM due`, retention)
		if err != nil || done.Rows < 10000 {
			return err
		}
	}
}
