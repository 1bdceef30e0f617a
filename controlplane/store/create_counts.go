package store

import (
	"context"
	"math"
	"time"
)

// CountSpans are the lengths of time that creates are counted by, shortest first. Each divides the next.
var CountSpans = []time.Duration{5 * time.Second, time.Minute, 10 * time.Minute, time.Hour}

// LatencyBin is a range of durations, each within 4.5% of its middle. 0 is for no duration.
type LatencyBin int16

const binsPerDoubling = 8

// BinOf finds a duration's bin.
func BinOf(took time.Duration) LatencyBin {
	return LatencyBin(math.Round(binsPerDoubling * math.Log2(max(2, float64(took.Microseconds())))))
}

// Middle stands for all of the bin's durations.
func (b LatencyBin) Middle() time.Duration {
	return time.Duration(math.Exp2(float64(b)/binsPerDoubling) * float64(time.Microsecond))
}

// CreateKind is all that is kept of a create, but for its outcome.
type CreateKind struct {
	Project    ProjectID
	Pool, Host string
	// At is when it ended, to within the shortest of CountSpans.
	At  time.Time
	Bin LatencyBin
}

// CreateCount is how many creates ended in a sandbox, how many of those were hits, and how many others failed.
type CreateCount struct{ Creates, Hits, Failures int64 }

// Plus adds two counts.
func (c CreateCount) Plus(more CreateCount) CreateCount {
	return CreateCount{c.Creates + more.Creates, c.Hits + more.Hits, c.Failures + more.Failures}
}

// CreateBatch is what one replica has counted since its last.
type CreateBatch struct {
	Replica string
	// Number rises with each of the replica's batches.
	Number int64
	Counts map[CreateKind]CreateCount
}

// AddCreates does nothing with a batch that it has had.
func (s *Store) AddCreates(ctx context.Context, batch CreateBatch) error {
	type row struct {
		CreateKind
		CreateCount
	}
	rows := make([]row, 0, len(batch.Counts))
	for kind, count := range batch.Counts {
		rows = append(rows, row{kind, count})
	}
	// In one order, so that two replicas do not deadlock.
	return s.exec(ctx, `
		WITH fresh AS (
			INSERT INTO create_count_batches AS b VALUES ($1, $2)
			ON CONFLICT (replica) DO UPDATE SET number = $2, at = now() WHERE b.number < $2 RETURNING 1
		)
		INSERT INTO create_counts AS c
		SELECT "Project", "Pool", extract(epoch FROM span), date_bin(span, "At", 'epoch'), "Host", "Bin", sum("Creates"), sum("Hits"), sum("Failures")
		FROM unnest($3::interval[]) span, jsonb_to_recordset($4)
			AS ("Project" bigint, "Pool" text, "At" timestamptz, "Host" text, "Bin" smallint, "Creates" integer, "Hits" integer, "Failures" integer)
		WHERE EXISTS (SELECT FROM fresh) GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2, 3, 4, 5, 6
		ON CONFLICT (project_id, pool, seconds, at, host, bin) DO UPDATE
		SET creates = c.creates + excluded.creates, hits = c.hits + excluded.hits, failures = c.failures + excluded.failures`,
		batch.Replica, batch.Number, CountSpans, rows)
}

// CreateSearch picks a pool's creates. A Project of 0 is all of them, and so is a Host of "".
type CreateSearch struct {
	Project    ProjectID
	Pool, Host string
	// Span is one of CountSpans, and divides Step. From and Until are where steps begin.
	Span, Step  time.Duration
	From, Until time.Time
}

// CreateSum is one bin's count, either of one step on all hosts or, with no At, of one host in all steps.
type CreateSum struct {
	At   *time.Time
	Host string
	Bin  LatencyBin
	CreateCount
}

// SumCreates counts each create twice, by step and by host. The quickest come first.
func (s *Store) SumCreates(ctx context.Context, search CreateSearch) ([]CreateSum, error) {
	return all[CreateSum](ctx, s.db, `
		SELECT date_bin($5, at, $6), coalesce(host, ''), bin, sum(creates), sum(hits), sum(failures) FROM create_counts
		WHERE ($1::bigint = 0 OR project_id = $1) AND pool = $2 AND ($3 = '' OR host = $3) AND seconds = $4 AND at >= $6 AND at < $7
		GROUP BY GROUPING SETS ((1, bin), (host, bin)) ORDER BY bin`,
		plannedAnew, search.Project, search.Pool, search.Host, int(search.Span.Seconds()), search.Step, search.From, search.Until)
}

// ExpireCreates drops one span's counts once they are older than age.
func (s *Store) ExpireCreates(ctx context.Context, span, age time.Duration) error {
	for {
		tag, err := s.db.Exec(ctx, `
			WITH departed AS (DELETE FROM create_count_batches WHERE at < now() - interval '30 days')
			DELETE FROM create_counts WHERE ctid = ANY (ARRAY(SELECT ctid FROM create_counts WHERE seconds = $1 AND at < now() - $2::interval LIMIT 10000))`,
			int(span.Seconds()), age)
		if err != nil || tag.RowsAffected() == 0 {
			return explain(err)
		}
	}
}
