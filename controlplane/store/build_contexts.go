package store

import (
	"context"
	"io"
)

// BeginBuildContext starts an upload, and returns its id.
func (s *Store) BeginBuildContext(ctx context.Context, project ProjectID) (string, error) {
	id := NewID("x")
	return id, s.exec(ctx, `INSERT INTO build_contexts (id, project_id) VALUES ($1, $2)`, id, project)
}

// AppendBuildContext returns ErrConflict if the organisation's uploads would come to more than limit.
func (s *Store) AppendBuildContext(ctx context.Context, id string, data []byte, last bool, limit int64) error {
	return s.change(ctx, `
		WITH grown AS (
			UPDATE build_contexts c SET bytes = bytes + $2, complete = $4, touched_at = now()
			WHERE id = $1 AND (
				SELECT sum(bytes) FROM build_contexts WHERE project_id IN (SELECT p.id FROM projects p JOIN projects own USING (organisation_id) WHERE own.id = c.project_id)
			) + $2 <= $5::bigint RETURNING bytes
		), kept AS (
			INSERT INTO build_context_parts SELECT $1, bytes, $3 FROM grown WHERE $2 > 0
		)
		SELECT FROM grown`, id, int64(len(data)), data, last, limit)
}

// HoldBuildContext puts off its expiry. ErrConflict means that the project has no such upload.
func (s *Store) HoldBuildContext(ctx context.Context, project ProjectID, id string) error {
	return s.change(ctx, `UPDATE build_contexts SET touched_at = now() WHERE project_id = $1 AND id = $2 AND complete`, project, id)
}

// DropBuildContext spares one that a running build has.
func (s *Store) DropBuildContext(ctx context.Context, id string) error {
	return s.exec(ctx, `DELETE FROM build_contexts WHERE id = $1 AND NOT EXISTS (SELECT FROM builds WHERE state = 'building' AND spec ->> 'context' = $1)`, id)
}

// ReadBuildContext holds no connection between reads.
func (s *Store) ReadBuildContext(ctx context.Context, id string) io.Reader {
	return &partReader{next: func(offset int64) (Part, error) {
		return one[Part](ctx, s.db, io.EOF, `SELECT upto, data FROM build_context_parts WHERE context_id = $1 AND upto > $2 ORDER BY upto LIMIT 1`, id, offset)
	}}
}

type partReader struct {
	next func(offset int64) (Part, error)
	part Part
}

func (r *partReader) Read(into []byte) (int, error) {
	if len(r.part.Data) == 0 {
		part, err := r.next(r.part.Upto)
		if err != nil {
			return 0, err
		}
		r.part = part
	}
	n := copy(into, r.part.Data)
	r.part.Data = r.part.Data[n:]
	return n, nil
}
