package store

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
)

// Sandbox is a sandbox's row. Its fields are in the order of sandboxColumns.
type Sandbox struct {
	ID                   string
	Position             int64
	Project              ProjectID
	State                api.State
	Reason               string
	Generation           int64
	Pool                 string
	Shape                task.Shape
	Env, Metadata        map[string]string
	UserID               string
	Host, Hypervisor     string
	Deadline             time.Time
	Patient, Announced   bool
	CreatedAt, UpdatedAt time.Time
	// Network is nil until the sandbox first has one.
	Network   *api.Network
	Step      int64
	AutoWake  bool
	ExpiresAt *time.Time
	// TTL is read only by InsertSandbox, so that the database's clock sets the expiry.
	TTL time.Duration `db:"-"`
}

const sandboxColumns = ` id, position, project_id, state, reason, generation, pool, shape, env, metadata, user_id,
	host, hypervisor, deadline, patient, announced, created_at, updated_at, network, step, auto_wake, expires_at `

// Ref names the sandbox to its host.
func (s Sandbox) Ref() hostapi.Sandbox { return hostapi.Sandbox{ID: s.ID, Generation: s.Generation} }

// Sandbox finds a row whatever its project.
func (s *Store) Sandbox(ctx context.Context, id string) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrNotFound, `SELECT`+sandboxColumns+`FROM sandboxes WHERE id = $1`, id)
}

// Sandboxes lists a project's rows from just before a position, newest first.
func (s *Store) Sandboxes(ctx context.Context, project ProjectID, filter api.SandboxFilter, before int64, limit int) ([]Sandbox, error) {
	// Spelled out, so that the planner can use the index that omits deleted rows.
	states := `state <> 'deleted' AND ($3 = '' OR state = $3)`
	if filter.State == api.StateDeleted {
		states = `state = $3`
	}
	return all[Sandbox](ctx, s.db, `SELECT`+sandboxColumns+`FROM sandboxes
		WHERE project_id = $1 AND position < $2 AND `+states+` AND ($4 = '' OR user_id = $4) AND metadata @> $5
		ORDER BY position DESC LIMIT $6`,
		project, before, filter.State, filter.UserID, orEmpty(filter.Metadata), limit)
}

// Placement is the little that comparing the record with a host needs.
type Placement struct {
	hostapi.Sandbox
	State api.State
}

// Placements lists the sandboxes that a host should have.
func (s *Store) Placements(ctx context.Context, host string) ([]Placement, error) {
	return all[Placement](ctx, s.db, `SELECT id, generation, state FROM sandboxes WHERE host = $1 AND state <> 'deleted'`, host)
}

// Events lists a sandbox's changes of state, oldest first.
func (s *Store) Events(ctx context.Context, id string) ([]api.SandboxEvent, error) {
	return all[api.SandboxEvent](ctx, s.db, `SELECT state, reason, at FROM sandbox_events WHERE sandbox_id = $1 ORDER BY position`, id)
}

func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}
