package api

import "time"

// MaxForks is how many sandboxes one fork can make.
const MaxForks = 100

// Snapshot is a sandbox's memory and disk at one instant.
type Snapshot struct {
	ID          string    `json:"id" doc:"It also works as a template."`
	Name        string    `json:"name,omitempty"`
	Sandbox     string    `json:"sandbox" doc:"The sandbox that it was taken of."`
	Ready       bool      `json:"ready" doc:"Whether it is durable, and can be used."`
	Periodic    bool      `json:"periodic,omitempty" doc:"A periodic snapshot gives way to later ones, and is deleted with its sandbox."`
	DiskOnly    bool      `json:"disk_only,omitempty"`
	Template    string    `json:"template"`
	Resources   Resources `json:"resources"`
	StoredBytes int64     `json:"stored_bytes" doc:"What it added to the store. The rest is shared with earlier snapshots and the template."`
	CreatedAt   time.Time `json:"created_at"`
}

// CreateSnapshot asks for a snapshot that is kept until it is deleted.
type CreateSnapshot struct {
	Name string `json:"name,omitempty" maxLength:"128" doc:"Unique among the sandbox's snapshots."`
}

// Suspend asks for a sandbox to be stored, and its slot freed.
type Suspend struct {
	DiskOnly bool `json:"disk_only,omitempty" doc:"End its processes and keep only its files. It boots when it wakes."`
}

// Wake asks for a sandbox to run.
type Wake struct {
	DiskOnly    bool     `json:"disk_only,omitempty" doc:"Boot a suspended or failed sandbox from its disk alone, as when its memory cannot be restored."`
	WaitSeconds *float64 `json:"wait_seconds,omitempty" minimum:"0" maximum:"600" doc:"How long to wait for a slot, as in a create."`
}

// Reboot asks for a sandbox to be booted from its disk.
type Reboot struct {
	Resources   Resources `json:"resources,omitzero" required:"false" doc:"Its new size. Fields left out stay as they are, and the disk cannot shrink."`
	WaitSeconds *float64  `json:"wait_seconds,omitempty" minimum:"0" maximum:"600" doc:"How long to wait for a slot, as in a create."`
}

// Rollback asks for a sandbox to be put back as it was.
type Rollback struct {
	Snapshot    string   `json:"snapshot" minLength:"1" maxLength:"128" doc:"The id or name of one of its own snapshots."`
	DiskOnly    bool     `json:"disk_only,omitempty" doc:"Boot from the snapshot's disk alone."`
	WaitSeconds *float64 `json:"wait_seconds,omitempty" minimum:"0" maximum:"600" doc:"How long to wait for a slot, as in a create."`
}

// Fork asks for copies of a sandbox, with its memory.
type Fork struct {
	Count              int               `json:"count,omitempty" minimum:"1" maximum:"100" doc:"Defaults to 1."`
	InheritCredentials bool              `json:"inherit_credentials,omitempty" doc:"Let them use the credentials that are scoped to this sandbox."`
	Metadata           map[string]string `json:"metadata,omitempty" doc:"Labels to add to those that they inherit."`
	TTLSeconds         *int              `json:"ttl_seconds,omitempty" minimum:"0" maximum:"31536000" doc:"Unset, each gets the time to live that the sandbox was last given. 0 is none."`
	WaitSeconds        *float64          `json:"wait_seconds,omitempty" minimum:"0" maximum:"600" doc:"How long to wait for slots, as in a create."`
}
