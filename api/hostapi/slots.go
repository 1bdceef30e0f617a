// Package hostapi holds the contracts between the control plane, a host's
// services and its driver.
package hostapi

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api/task"
)

// Slots is a host's slots. The driver serves it on a local socket, and the host
// service serves it to the control plane.
type Slots interface {
	// Claim gives a warm slot to a sandbox and has the guest take its identity.
	// Repeating it returns the same slot. CodeNoCapacity means that nothing was
	// claimed; after any other error something may have been.
	Claim(ctx context.Context, claim Claim) (Slot, error)
	// Prime restores a snapshot into one empty slot of a pool, or one that has another, for a
	// claim of that snapshot to find. With no snapshot it ends one that has any. It reports
	// false if there was no such slot.
	Prime(ctx context.Context, prime Prime) (bool, error)
	// SetPaused stops or resumes a sandbox's VM. It may be repeated, and refuses an
	// earlier step than it has seen with CodeStaleGeneration.
	SetPaused(ctx context.Context, pause Pause) error
	// Capture makes snapshots on this host's disk, unless it has them, and describes
	// the first. Without StopAt the sandbox goes on as it was, also after a failure.
	Capture(ctx context.Context, capture Capture) (Snapshot, error)
	// Snapshots lists the ids of those on this host's disk.
	Snapshots(ctx context.Context) ([]string, error)
	// DropSnapshot removes this host's copy, if it has one.
	DropSnapshot(ctx context.Context, id string) error
	// Idle says how long each sandbox has used next to no CPU.
	Idle(ctx context.Context, sandboxes []Sandbox) (Idleness, error)
	// Usage measures a sandbox's VM, which that leaves as idle as it was.
	Usage(ctx context.Context, sandbox Sandbox) (Usage, error)
	// Release ends a sandbox's VM and removes its files. It succeeds if the host
	// has no such sandbox.
	Release(ctx context.Context, sandbox Sandbox) error
	// Inventory describes the host. It waits a while for a version other than
	// known, which is 0 for a caller that knows none.
	Inventory(ctx context.Context, known uint64) (Inventory, error)
}

// Sandbox names one incarnation of a sandbox. A host refuses a generation older
// than the one that it holds.
type Sandbox struct {
	ID         string `json:"id"`
	Generation int64  `json:"generation"`
}

// Claim asks for a warm slot of a pool.
type Claim struct {
	Sandbox Sandbox           `json:"sandbox"`
	Pool    string            `json:"pool"`
	Shape   task.Shape        `json:"shape"`
	Env     map[string]string `json:"env,omitempty"`
	// Step is the sandbox's. A slot that it claimed at an earlier one is released first.
	Step int64 `json:"step,omitempty"`
	// Snapshot is one on this host, to restore in place of the slot's own VM. Its
	// commands then stay frozen until SetPaused, so a claim that is given up does no work.
	Snapshot string `json:"snapshot,omitempty"`
	// Boot starts from the snapshot's disk alone.
	Boot    bool     `json:"boot,omitempty"`
	Volumes []Volume `json:"volumes,omitempty"`
}

// Prime names the snapshot that a pool's slots are to hold.
type Prime struct {
	Pool     string     `json:"pool"`
	Shape    task.Shape `json:"shape"`
	Snapshot string     `json:"snapshot"`
}

// Volume is a disk to mount in a guest.
type Volume struct {
	Path   string `json:"path"`
	SizeMB int    `json:"size_mb"`
	// Snapshot is one on this host with its content, or "" for a new file system.
	Snapshot string `json:"snapshot,omitempty"`
}

// Idleness maps sandboxes' ids to how long they have been idle. One that is left out is not.
type Idleness map[string]time.Duration

// Pause asks for a VM to be stopped or running.
type Pause struct {
	Sandbox Sandbox `json:"sandbox"`
	// Step orders a sandbox's pauses and wakes, which may overtake each other.
	Step   int64 `json:"step"`
	Paused bool  `json:"paused"`
}

// SlotState is where a slot is in its life.
type SlotState string

// The states of a slot. An ended slot is listed until its sandbox is released.
const (
	SlotStarting SlotState = "starting"
	SlotWarm     SlotState = "warm"
	SlotClaimed  SlotState = "claimed"
	SlotEnded    SlotState = "ended"
)

// Slot is one allocation's VM.
type Slot struct {
	Job        string    `json:"job"`
	Pool       string    `json:"pool"`
	State      SlotState `json:"state"`
	Hypervisor string    `json:"hypervisor"`
	Sandbox    Sandbox   `json:"sandbox,omitzero"`
	// Primed is the snapshot that it was last primed with.
	Primed string `json:"primed,omitempty"`
	// Reason says why an ended slot ended.
	Reason string `json:"reason,omitempty"`
	// Parked is set if its memory was saved as it ended, for a Capture to collect.
	Parked  bool      `json:"parked,omitempty"`
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// Inventory is what a host has and what it can start.
type Inventory struct {
	Version    uint64 `json:"version"`
	Hypervisor string `json:"hypervisor"`
	// Fallback says why the host is not running Firecracker.
	Fallback string `json:"fallback,omitempty"`
	// Class is that of the snapshots whose memory it can restore.
	Class     string   `json:"class"`
	MemoryMB  int      `json:"memory_mb"`
	Templates []string `json:"templates"`
	Slots     []Slot   `json:"slots"`
}
