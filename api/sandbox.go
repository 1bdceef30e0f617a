// Package api holds the types of Yurt's REST API and a Go client for it.
package api

import "time"

// State is where a sandbox is in its life.
type State string

// The states of a sandbox.
const (
	StateCreating   State = "creating"
	StateRunning    State = "running"
	StatePausing    State = "pausing"
	StatePaused     State = "paused"
	StateWaking     State = "waking"
	StateSuspending State = "suspending"
	StateSuspended  State = "suspended"
	StateRestoring  State = "restoring"
	StateFailed     State = "failed"
	StateDeleting   State = "deleting"
	StateDeleted    State = "deleted"
)

// HasVM reports whether a sandbox in this state is ready and holds a slot, running or not.
func (s State) HasVM() bool {
	return s == StateRunning || s == StatePausing || s == StatePaused || s == StateWaking || s == StateSuspending
}

// Expiry is what happens to a sandbox when its time to live runs out.
type Expiry string

// The values of on_expiry.
const (
	ExpiryDelete  Expiry = "delete"
	ExpirySuspend Expiry = "suspend"
	// ExpiryDeleteAwake spares a sandbox that is suspended.
	ExpiryDeleteAwake Expiry = "delete_awake"
	// ExpirySuspendDisk keeps only its files.
	ExpirySuspendDisk Expiry = "suspend_disk"
)

// Origin says what a sandbox last woke from.
type Origin string

// The values of woke_from.
const (
	// FromMemory lost nothing.
	FromMemory Origin = "memory"
	// FromDisk kept its files and not its processes.
	FromDisk Origin = "disk"
	// FromSnapshot went back to an earlier instant.
	FromSnapshot Origin = "snapshot"
)

// DefaultTemplate is used when a request or a job names none.
const DefaultTemplate = "base"

// Resources is a sandbox's size. In a request, a zero field takes the default.
type Resources struct {
	VCPUs    int `json:"vcpus,omitempty" minimum:"1" maximum:"32"`
	MemoryMB int `json:"memory_mb,omitempty" minimum:"128" maximum:"262144" doc:"MiB."`
	DiskMB   int `json:"disk_mb,omitempty" minimum:"1024" maximum:"262144" doc:"MiB."`
}

// CreateSandbox asks for a new sandbox. Every field is optional.
type CreateSandbox struct {
	Template                string            `json:"template,omitempty" maxLength:"256" doc:"NAME, NAME:TAG, NAME@VERSION or a snapshot's id. Defaults to base, or to the template of the named pool."`
	Image                   string            `json:"image,omitempty" maxLength:"512" doc:"An OCI image, in place of a template. The first create of each digest waits for its build."`
	DiskOnly                bool              `json:"disk_only,omitempty" doc:"Boot from the snapshot's disk alone, which allows another size."`
	Pool                    string            `json:"pool,omitempty" maxLength:"128" doc:"Take the sandbox from this pool, not from any that matches."`
	Resources               Resources         `json:"resources,omitzero" required:"false"`
	Env                     map[string]string `json:"env,omitempty" doc:"Variables for every command. They are readable inside the sandbox."`
	Metadata                map[string]string `json:"metadata,omitempty" doc:"Your own labels, which lists can filter by."`
	UserID                  string            `json:"user_id,omitempty" maxLength:"256" doc:"Your application's end user."`
	Network                 *Network          `json:"network,omitempty" doc:"What the sandbox may reach. Unset, it has no network."`
	AllPorts                *AllPorts         `json:"all_ports,omitempty" doc:"Give every port a URL, without exposing each."`
	TTLSeconds              int               `json:"ttl_seconds,omitempty" minimum:"0" maximum:"31536000" doc:"It expires this long after it is ready, unless renewed. Unset or 0 is never."`
	OnExpiry                Expiry            `json:"on_expiry,omitempty" enum:"delete,delete_awake,suspend,suspend_disk" doc:"Defaults to delete."`
	IdleTimeoutSeconds      *int              `json:"idle_timeout_seconds,omitempty" minimum:"0" maximum:"31536000" doc:"Suspend it after this long with no call, stream, egress traffic or CPU use. Defaults to 6 hours, and 0 is never."`
	SnapshotIntervalSeconds int               `json:"snapshot_interval_seconds,omitempty" minimum:"0" maximum:"31536000" doc:"Take a snapshot this often while it runs, and keep the last five. Unset or 0 is never."`
	Volumes                 []Mount           `json:"volumes,omitempty" maxItems:"4"`
	AutoWake                *bool             `json:"auto_wake,omitempty" doc:"Whether a command wakes it from a pause or a suspend. Defaults to true."`
	WaitSeconds             *float64          `json:"wait_seconds,omitempty" minimum:"0" maximum:"600" doc:"How long to wait when no sandbox is warm. Unset, the wait is 120 s, cut to 5 s once the cluster reports no room."`
}

// UpdateSandbox changes the fields that are not nil.
type UpdateSandbox struct {
	TTLSeconds              *int              `json:"ttl_seconds,omitempty" minimum:"0" maximum:"31536000" doc:"It expires this long from now. 0 is never."`
	ExtendOnly              bool              `json:"extend_only,omitempty" doc:"Leave the time to live alone if ttl_seconds would shorten it."`
	OnExpiry                Expiry            `json:"on_expiry,omitempty" enum:"delete,delete_awake,suspend,suspend_disk"`
	IdleTimeoutSeconds      *int              `json:"idle_timeout_seconds,omitempty" minimum:"0" maximum:"31536000" doc:"0 is never."`
	SnapshotIntervalSeconds *int              `json:"snapshot_interval_seconds,omitempty" minimum:"0" maximum:"31536000" doc:"0 is never."`
	AutoWake                *bool             `json:"auto_wake,omitempty"`
	Metadata                map[string]string `json:"metadata,omitzero" required:"false" doc:"Replaces all of its labels."`
}

// Sandbox is one microVM and its record.
type Sandbox struct {
	ID                      string            `json:"id"`
	State                   State             `json:"state" enum:"creating,running,pausing,paused,waking,suspending,suspended,restoring,failed,deleting,deleted"`
	Reason                  string            `json:"reason,omitempty" doc:"Why it is in this state."`
	Template                string            `json:"template" doc:"Empty if it was made from an image."`
	TemplateVersion         string            `json:"template_version,omitempty" doc:"The build that it was made from."`
	Image                   string            `json:"image,omitempty" doc:"The image that it was made from, by digest."`
	Pool                    string            `json:"pool,omitempty"`
	Hypervisor              string            `json:"hypervisor,omitempty" doc:"firecracker, or qemu for the emulated fallback."`
	Host                    string            `json:"host,omitempty"`
	Resources               Resources         `json:"resources"`
	Metadata                map[string]string `json:"metadata"`
	UserID                  string            `json:"user_id,omitempty"`
	Network                 *Network          `json:"network,omitempty"`
	AllPorts                *AllPorts         `json:"all_ports,omitempty"`
	AutoWake                bool              `json:"auto_wake"`
	ExpiresAt               *time.Time        `json:"expires_at,omitempty"`
	OnExpiry                Expiry            `json:"on_expiry" enum:"delete,delete_awake,suspend,suspend_disk"`
	IdleTimeoutSeconds      int               `json:"idle_timeout_seconds"`
	SnapshotIntervalSeconds int               `json:"snapshot_interval_seconds,omitempty"`
	Volumes                 []Mount           `json:"volumes,omitempty"`
	ForkedFrom              string            `json:"forked_from,omitempty"`
	WokeFrom                Origin            `json:"woke_from,omitempty" enum:"memory,disk,snapshot" doc:"What its latest VM was made from, if that is not its first."`
	CreatedAt               time.Time         `json:"created_at"`
	UpdatedAt               time.Time         `json:"updated_at"`
}

// SandboxEvent is one change of a sandbox's state.
type SandboxEvent struct {
	State  State     `json:"state"`
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at"`
}

// SandboxFilter narrows a list. Deleted sandboxes appear only when State asks.
type SandboxFilter struct {
	State    State
	UserID   string
	Metadata map[string]string
	Cursor   string
	Limit    int
}

// Deleted lists the sandboxes that a filter deleted.
type Deleted struct {
	IDs []string `json:"ids" nullable:"false"`
}

// Page is part of a list. NextCursor is null on the last page.
type Page[T any] struct {
	Items      []T     `json:"items" nullable:"false"`
	NextCursor *string `json:"next_cursor"`
}
