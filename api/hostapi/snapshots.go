package hostapi

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

// SnapshotVersion is the format of Snapshot.
const SnapshotVersion = 1

// Capture asks for snapshots of one instant. Their ids are never used again.
type Capture struct {
	Sandbox Sandbox `json:"sandbox"`
	// Snapshot is the id for the memory and root disk, or "" to leave them out.
	Snapshot string `json:"snapshot,omitempty"`
	// Volumes has an id for each of the sandbox's volumes in the order of its claim, or "" to leave one out.
	Volumes []string `json:"volumes,omitempty"`
	// StopAt, if set, leaves the VM paused as of that step, also after a failure.
	StopAt int64 `json:"stop_at,omitempty"`
	// DiskOnly works whatever the state of the guest, and on a VM that has ended.
	DiskOnly bool `json:"disk_only,omitempty"`
	// OrDisk settles for the disk if the guest does not freeze.
	OrDisk bool `json:"or_disk,omitempty"`
}

// Snapshot describes a snapshot's files. It is kept with them, on a host and in the store.
type Snapshot struct {
	Version int `json:"version"`
	// Class is all that restoring its memory depends on, or "" if it has only a disk.
	Class     string        `json:"class,omitempty"`
	Resources api.Resources `json:"resources,omitzero"`
	// Sandbox and MachineID are whose it is. Any other sandbox gets a new identity.
	Sandbox   string `json:"sandbox,omitempty"`
	MachineID string `json:"machine_id,omitempty"`
	// Unflushed is set if the disk may lack what the guest had not synced.
	Unflushed bool `json:"unflushed,omitempty"`
	Lineage
}

// Lineage names the shared files that a snapshot descends from. Either may be "".
type Lineage struct {
	Base     string `json:"base,omitempty"`
	Template string `json:"template,omitempty"`
}

// Incompatible is the refusal of a snapshot by a host of another class.
func Incompatible(id, class, hostClass string) error {
	return api.Problemf(api.CodeSnapshotUnusable, "snapshot %s was made under %.200q, and the host has %.200q",
		id, without(class, hostClass), without(hostClass, class))
}

// without leaves the parts of a class that another does not have.
func without(class, other string) string {
	shared := strings.Split(other, "; ")
	return strings.Join(slices.DeleteFunc(strings.Split(class, "; "), func(part string) bool { return slices.Contains(shared, part) }), "; ")
}

// Archive moves snapshots between a host and its store. Every call may be repeated.
// CodeStorageUnavailable means that the store failed, and CodeSnapshotUnusable that
// it answered with something damaged, or with nothing.
type Archive interface {
	// Store returns once a snapshot on this host is durable.
	Store(ctx context.Context, transfer Transfer) (Stored, error)
	// Fetch gives the host a copy of a stored snapshot, unless it has one.
	Fetch(ctx context.Context, transfer Transfer) error
	// Purge deletes a snapshot from the store, and leaves its chunks to Collect. It needs no Key.
	Purge(ctx context.Context, transfer Transfer) error
	// Collect deletes the chunks that nothing refers to.
	Collect(ctx context.Context) error
}

// Transfer names a stored snapshot.
type Transfer struct {
	Snapshot string `json:"snapshot"`
	// Project is 0 for the shared files of a Lineage.
	Project int64  `json:"project"`
	Key     []byte `json:"key,omitempty"`
	// Parent is a stored snapshot whose chunks Store can reuse.
	Parent string `json:"parent,omitempty"`
	// DiskOnly has Fetch leave out the memory.
	DiskOnly bool `json:"disk_only,omitempty"`
	// Replace has Fetch distrust the host's copy, which stays if the fetch fails.
	Replace bool `json:"replace,omitempty"`
}

// Format keeps the key out of logs.
func (t Transfer) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "snapshot %s", t.Snapshot) }

// Stored is what storing a snapshot took.
type Stored struct {
	// Bytes is what it added to the store, beyond the shared files.
	Bytes int64 `json:"bytes"`
	// OwnBytes is all that it holds beyond them, which counts against a quota.
	OwnBytes int64 `json:"own_bytes"`
	// Shared lists the shared files that it used, which the control plane purges once they fall idle.
	Shared []string `json:"shared,omitempty"`
}

const (
	storePath   = "/v1/archive/store"
	fetchPath   = "/v1/archive/fetch"
	purgePath   = "/v1/archive/purge"
	collectPath = "/v1/archive/collect"
)

// RouteArchive serves archive on mux.
func RouteArchive(mux *http.ServeMux, archive Archive) {
	mux.Handle("POST "+storePath, handle(archive.Store))
	mux.Handle("POST "+fetchPath, handleOrder(archive.Fetch))
	mux.Handle("POST "+purgePath, handleOrder(archive.Purge))
	mux.Handle("POST "+collectPath, handleOrder(func(ctx context.Context, _ struct{}) error { return archive.Collect(ctx) }))
}

// Store implements Archive.
func (c Client) Store(ctx context.Context, transfer Transfer) (Stored, error) {
	return call[Stored](ctx, c, storePath, transfer)
}

// Fetch implements Archive.
func (c Client) Fetch(ctx context.Context, transfer Transfer) error {
	return order(ctx, c, fetchPath, transfer)
}

// Purge implements Archive.
func (c Client) Purge(ctx context.Context, transfer Transfer) error {
	return order(ctx, c, purgePath, transfer)
}

// Collect implements Archive.
func (c Client) Collect(ctx context.Context) error { return order(ctx, c, collectPath, struct{}{}) }
