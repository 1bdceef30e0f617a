package api

import (
	"context"
	"net/http"
	"net/url"
)

// SuspendSandbox returns once the sandbox's snapshot is durable.
func (c *Client) SuspendSandbox(ctx context.Context, id string, suspend Suspend) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodPost, sandboxPath(id)+"/suspend", suspend)
}

// RebootSandbox ends a sandbox's processes, and returns once it has booted from its disk.
func (c *Client) RebootSandbox(ctx context.Context, id string, reboot Reboot) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodPost, sandboxPath(id)+"/reboot", reboot)
}

// RollBackSandbox returns once the sandbox runs as it was in a snapshot.
func (c *Client) RollBackSandbox(ctx context.Context, id string, rollback Rollback) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodPost, sandboxPath(id)+"/rollback", rollback)
}

// ForkSandbox makes all of the copies, or none.
func (c *Client) ForkSandbox(ctx context.Context, id string, fork Fork) ([]Sandbox, error) {
	page, err := call[Page[Sandbox]](ctx, c, http.MethodPost, sandboxPath(id)+"/fork", fork)
	return page.Items, err
}

// CreateSnapshot returns once the snapshot is durable. The sandbox goes on as it was.
func (c *Client) CreateSnapshot(ctx context.Context, sandbox string, create CreateSnapshot) (Snapshot, error) {
	return call[Snapshot](ctx, c, http.MethodPost, sandboxPath(sandbox)+"/snapshots", create)
}

// Snapshots returns one page of a sandbox's snapshots, or with "" of the project's, newest first.
func (c *Client) Snapshots(ctx context.Context, sandbox, cursor string) (Page[Snapshot], error) {
	path := "/snapshots"
	if sandbox != "" {
		path = sandboxPath(sandbox) + path
	}
	return call[Page[Snapshot]](ctx, c, http.MethodGet, path+cursorQuery(cursor), nil)
}

// Snapshot describes one snapshot.
func (c *Client) Snapshot(ctx context.Context, id string) (Snapshot, error) {
	return call[Snapshot](ctx, c, http.MethodGet, "/snapshots/"+url.PathEscape(id), nil)
}

// DeleteSnapshot leaves alone the sandboxes that were made from it.
func (c *Client) DeleteSnapshot(ctx context.Context, id string) error {
	return c.remove(ctx, "/snapshots/"+url.PathEscape(id))
}

// CreateVolume makes an empty volume.
func (c *Client) CreateVolume(ctx context.Context, create CreateVolume) (Volume, error) {
	return call[Volume](ctx, c, http.MethodPost, "/volumes", create)
}

// Volumes returns one page of the project's volumes, by name.
func (c *Client) Volumes(ctx context.Context, cursor string) (Page[Volume], error) {
	return call[Page[Volume]](ctx, c, http.MethodGet, "/volumes"+cursorQuery(cursor), nil)
}

// Volume describes one volume.
func (c *Client) Volume(ctx context.Context, name string) (Volume, error) {
	return call[Volume](ctx, c, http.MethodGet, "/volumes/"+url.PathEscape(name), nil)
}

// DeleteVolume refuses one that a sandbox has.
func (c *Client) DeleteVolume(ctx context.Context, name string) error {
	return c.remove(ctx, "/volumes/"+url.PathEscape(name))
}
