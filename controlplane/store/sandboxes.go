package store

import (
	"cmp"
	"context"
	"math"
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
	OnExpiry  api.Expiry
	// Each of these is 0 for never.
	TTL, IdleTimeout, SnapshotInterval time.Duration
	// SlotJob is set while it has a VM, or the disk that a failed one left.
	SlotJob string
	Plan    Plan
	// Snapshot is its latest, and Source the one that its next VM is to be made from.
	Snapshot, Source  string
	Epoch             int64
	WokeFrom          api.Origin
	Mounts            []api.Mount
	Root              string
	Brood, ForkedFrom string
	Ancestors         []string
	TemplateVersion   string
	AllPorts          *api.AllPorts
}

const sandboxColumns = ` id, position, project_id, state, reason, generation, pool, shape, env, metadata, user_id,
	host, hypervisor, deadline, patient, announced, created_at, updated_at, network, step, auto_wake, expires_at,
	on_expiry, ttl, idle_timeout, snapshot_interval, slot_job, plan, coalesce(snapshot_id, ''), coalesce(source_id, ''),
	epoch, woke_from, mounts, egress_root, brood, forked_from, ancestors, template_version, all_ports `

// placing is Placing in SQL.
const placing = ` state IN ('creating', 'restoring') AND slot_job = '' `

// Placing reports whether the sandbox waits for a slot.
func (s Sandbox) Placing() bool {
	return (s.State == api.StateCreating || s.State == api.StateRestoring) && s.SlotJob == ""
}

// Ref names the sandbox to its host.
func (s Sandbox) Ref() hostapi.Sandbox { return hostapi.Sandbox{ID: s.ID, Generation: s.Generation} }

// Sandbox finds a row whatever its project.
func (s *Store) Sandbox(ctx context.Context, id string) (Sandbox, error) {
	return one[Sandbox](ctx, s.db, ErrNotFound, `SELECT`+sandboxColumns+`FROM sandboxes WHERE id = $1`, id)
}

// Search narrows a list of sandboxes. Deleted ones appear only if they alone are asked for.
type Search struct {
	States   []api.State
	UserID   string
	Metadata map[string]string
	// Template is NAME, with or without a tag or a version.
	Template     string
	CreatedSince time.Time
	OldestFirst  bool
}

// Sandboxes lists a project's rows from just past a position, or with 0 from the first.
func (s *Store) Sandboxes(ctx context.Context, project ProjectID, search Search, past int64, limit int) ([]Sandbox, error) {
	// Spelled out, so that the planner can use the indexes that omit deleted rows, and read one state's in order.
	states := ` state <> 'deleted' AND ($3::text[] IS NULL OR state = ANY ($3)) `
	if len(search.States) == 1 {
		states = ` state = ($3::text[])[1] `
	}
	order := ` position > $2 ORDER BY position `
	if !search.OldestFirst {
		order, past = ` position < $2 ORDER BY position DESC `, cmp.Or(past, math.MaxInt64)
	}
	return all[Sandbox](ctx, s.db, `SELECT`+sandboxColumns+`FROM sandboxes
		WHERE project_id = $1 AND`+states+`AND ($4 = '' OR user_id = $4) AND`+labelled("$5")+`AND created_at >= $6
			AND ($7 = '' OR $7 IN (substring(shape->>'template' FROM '[^/]*$'), substring(shape->>'template' FROM '([^/:@]*)[^/]*$')))
			AND`+notAttendant+`AND`+order+`LIMIT $8`,
		plannedAnew, project, past, search.States, search.UserID, orEmpty(search.Metadata), search.CreatedSince, search.Template, limit)
}

// labelled matches the rows whose metadata has all of a parameter's, in the terms of its index.
func labelled(parameter string) string {
	return ` (` + parameter + `::jsonb = '{}' OR metadata <> '{}' AND metadata @> ` + parameter + `) `
}

// Placement is the little that comparing the record with a host needs.
type Placement struct {
	hostapi.Sandbox
	State api.State
	Step  int64
	// Placed is set if its claim of a slot was recorded.
	Placed bool
}

// Placements lists the sandboxes that a host should have.
func (s *Store) Placements(ctx context.Context, host string) ([]Placement, error) {
	return all[Placement](ctx, s.db, `SELECT id, generation, state, step, slot_job <> '' FROM sandboxes WHERE host = $1 AND state <> 'deleted'`, host)
}

// Events lists a sandbox's changes of state, oldest first.
func (s *Store) Events(ctx context.Context, id string) ([]api.SandboxEvent, error) {
	return all[api.SandboxEvent](ctx, s.db, `SELECT state, reason, at FROM sandbox_events WHERE sandbox_id = $1 ORDER BY position`, id)
}

// NoteEvent adds an event with no change of state, unless it would repeat the last.
func (s *Store) NoteEvent(ctx context.Context, id, reason string) error {
	return s.exec(ctx, `
		INSERT INTO sandbox_events (sandbox_id, state, reason) SELECT id, state, $2 FROM sandboxes
		WHERE id = $1 AND state <> 'deleted' AND $2 <> (SELECT reason FROM sandbox_events WHERE sandbox_id = $1 ORDER BY position DESC LIMIT 1)`, id, reason)
}

func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}
