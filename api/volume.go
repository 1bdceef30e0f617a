package api

import "time"

// MaxVolumes is how many one sandbox can have.
const MaxVolumes = 4

// CreateVolume asks for an empty volume.
type CreateVolume struct {
	Name   string `json:"name" pattern:"^[a-z0-9][a-z0-9._-]{0,127}$" patternDescription:"up to 128 lowercase letters, digits, dots, dashes and underscores"`
	SizeMB int    `json:"size_mb,omitempty" minimum:"16" maximum:"262144" doc:"MiB. Defaults to 8192. Only what is written takes space."`
}

// Volume is a disk that outlives the sandboxes that use it.
type Volume struct {
	Name      string     `json:"name"`
	SizeMB    int        `json:"size_mb"`
	Sandbox   string     `json:"sandbox,omitempty" doc:"The sandbox that has it, if any."`
	Path      string     `json:"path,omitempty" doc:"Where that sandbox has it."`
	StoredAt  *time.Time `json:"stored_at,omitempty" doc:"The instant of its stored content. Unset until it is first detached or suspended."`
	CreatedAt time.Time  `json:"created_at"`
}

// Mount attaches a volume to a sandbox, until that is deleted.
type Mount struct {
	Name string `json:"name" maxLength:"128"`
	Path string `json:"path" maxLength:"1024" doc:"An absolute path. It is made if need be."`
}
