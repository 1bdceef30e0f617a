package controlplane

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const defaultPageSize = 100

// Sandbox describes one of the caller's sandboxes.
func (s *Service) Sandbox(ctx context.Context, caller Caller, id string) (api.Sandbox, error) {
	row, err := s.owned(ctx, caller, id)
	return describe(row), err
}

// SandboxEvents lists a sandbox's changes of state.
func (s *Service) SandboxEvents(ctx context.Context, caller Caller, id string) ([]api.SandboxEvent, error) {
	if _, err := s.owned(ctx, caller, id); err != nil {
		return nil, err
	}
	return s.store.Events(ctx, id)
}

// Sandboxes returns a page of the caller's sandboxes, newest first.
func (s *Service) Sandboxes(ctx context.Context, caller Caller, filter api.SandboxFilter) (api.Page[api.Sandbox], error) {
	search := store.Search{UserID: filter.UserID, Metadata: filter.Metadata}
	if filter.State != "" {
		search.States = []api.State{filter.State}
	}
	return s.SearchSandboxes(ctx, caller, search, filter.Cursor, cmp.Or(filter.Limit, defaultPageSize))
}

// SearchSandboxes returns a page of the caller's sandboxes.
func (s *Service) SearchSandboxes(ctx context.Context, caller Caller, search store.Search, cursor string, limit int) (api.Page[api.Sandbox], error) {
	page := api.Page[api.Sandbox]{Items: []api.Sandbox{}}
	if err := cmp.Or(checkText("user_id", search.UserID), checkText("template", search.Template), checkMetadata(search.Metadata)); err != nil {
		return page, err
	}
	var past int64
	if cursor != "" {
		// The cursor is an id, since a position would tell of other tenants' traffic.
		last, err := s.owned(ctx, caller, cursor)
		if api.CodeOf(err) == api.CodeSandboxNotFound {
			err = invalid("the cursor %s is not one that this list gave; start again without it", strconv.Quote(cursor))
		}
		if err != nil {
			return page, err
		}
		past = last.Position
	}
	rows, err := s.store.Sandboxes(ctx, caller.Project, search, past, limit+1)
	if len(rows) > limit {
		rows, page.NextCursor = rows[:limit], &rows[limit-1].ID
	}
	for _, row := range rows {
		page.Items = append(page.Items, describe(row))
	}
	return page, err
}

// owned answers the same for another tenant's sandbox as for none.
func (s *Service) owned(ctx context.Context, caller Caller, id string) (store.Sandbox, error) {
	row, err := store.Sandbox{}, store.ErrNotFound
	if checkText("id", id) == nil {
		row, err = s.store.Sandbox(ctx, id)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && !caller.reaches(row) {
		return store.Sandbox{}, api.Problemf(api.CodeSandboxNotFound, "this project has no sandbox %q", id)
	}
	return row, err
}

func describe(row store.Sandbox) api.Sandbox {
	sandbox := api.Sandbox{
		ID: row.ID, State: row.State, Reason: row.Reason,
		Template: row.Shape.TemplateName(), TemplateVersion: row.TemplateVersion, Image: row.Shape.Image,
		Resources: row.Shape.Resources, Hypervisor: row.Hypervisor, Host: row.Host,
		Metadata: row.Metadata, UserID: row.UserID, Network: row.Network, AllPorts: row.AllPorts, AutoWake: row.AutoWake,
		OnExpiry: row.OnExpiry, IdleTimeoutSeconds: int(row.IdleTimeout.Seconds()), SnapshotIntervalSeconds: int(row.SnapshotInterval.Seconds()),
		Volumes: row.Mounts, ForkedFrom: row.ForkedFrom, WokeFrom: row.WokeFrom,
		CreatedAt: row.CreatedAt.UTC(), UpdatedAt: row.UpdatedAt.UTC(),
	}
	if row.ExpiresAt != nil {
		sandbox.ExpiresAt = new(row.ExpiresAt.UTC())
	}
	if !pool.IsImplicit(row.Pool) {
		sandbox.Pool = row.Pool
	}
	return sandbox
}

func notRunning(row store.Sandbox) error {
	if row.Reason == "" {
		return api.Problemf(api.CodeSandboxNotRunning, "sandbox %s is %s", row.ID, row.State)
	}
	return api.Problemf(api.CodeSandboxNotRunning, "sandbox %s is %s: %s", row.ID, row.State, row.Reason)
}
