package store

import (
	"context"
	"time"
)

// AppendBuildLog also shows that the attempt is alive, with or without data. ErrConflict
// means that the build has been cancelled or taken over.
func (s *Store) AppendBuildLog(ctx context.Context, row Build, data []byte) error {
	return s.change(ctx, `
		WITH alive AS (
			UPDATE builds SET touched_at = now(), log_bytes = log_bytes + $3 WHERE`+ownAttempt+`RETURNING log_bytes
		), logged AS (
			INSERT INTO build_logs SELECT $1, log_bytes, $4 FROM alive WHERE $3 > 0
		)
		SELECT FROM alive`, row.ID, row.Attempt, int64(len(data)), data)
}

// Part is some bytes of a log or an upload.
type Part struct {
	// Upto is the offset after the last.
	Upto int64
	Data []byte
}

// BuildLog returns the next few parts that end after offset.
func (s *Store) BuildLog(ctx context.Context, id string, offset int64) ([]Part, error) {
	return all[Part](ctx, s.db, `SELECT upto, data FROM build_logs WHERE build_id = $1 AND upto > $2 ORDER BY upto LIMIT 16`, id, offset)
}

// LogPart is a Part that knows its place among the lines.
type LogPart struct {
	Part
	// Line is the number of the line that it starts in, from 0.
	Line int64
	At   time.Time
}

// BuildLogFromLine returns the next few parts after offset that hold some of a finished line, from the given one on.
func (s *Store) BuildLogFromLine(ctx context.Context, id string, line, offset int64) ([]LogPart, error) {
	return all[LogPart](ctx, s.db, `
		WITH counted AS (
			SELECT upto, newlines, sum(newlines) OVER (ORDER BY upto) AS lines, sum(newlines) OVER () AS total FROM build_logs WHERE build_id = $1
		), wanted AS (
			SELECT upto, lines - newlines AS line FROM counted WHERE total > $2 AND lines >= $2 AND lines - newlines < total AND upto > $3 ORDER BY upto LIMIT 16
		)
		SELECT upto, data, line, at FROM wanted JOIN build_logs USING (upto) WHERE build_id = $1 ORDER BY upto`, id, line, offset)
}
