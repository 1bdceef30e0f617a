package api

import "time"

// Organisation holds projects. It is never renamed.
type Organisation struct {
	Name      string    `json:"name"`
	Quota     Quota     `json:"quota"`
	Usage     Usage     `json:"usage"`
	CreatedAt time.Time `json:"created_at"`
}

// Project owns what its keys make. It is never renamed.
type Project struct {
	Organisation string    `json:"organisation"`
	Name         string    `json:"name"`
	Quota        Quota     `json:"quota"`
	Usage        Usage     `json:"usage"`
	CreatedAt    time.Time `json:"created_at"`
}

// CreateTenant asks for an organisation or a project.
type CreateTenant struct {
	Name  string `json:"name" pattern:"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$" patternDescription:"up to 64 letters, digits, dots, dashes and underscores, starting with a letter or a digit"`
	Quota Quota  `json:"quota,omitzero" required:"false"`
}

// Quota bounds a project, or all of an organisation's together. A nil field is no limit, and 0 allows none.
type Quota struct {
	Sandboxes         *int64 `json:"sandboxes,omitempty" minimum:"0" maximum:"1000000000" doc:"Sandboxes that are not deleted, suspended and failed ones included."`
	RunningSandboxes  *int64 `json:"running_sandboxes,omitempty" minimum:"0" maximum:"1000000000" doc:"Sandboxes that have a VM or wait for one, paused ones included."`
	MemoryMB          *int64 `json:"memory_mb,omitempty" minimum:"0" maximum:"1000000000000" doc:"The MiB of memory of the running sandboxes."`
	StoredBytes       *int64 `json:"stored_bytes,omitempty" minimum:"0" maximum:"9000000000000000" doc:"Snapshots, suspended sandboxes and templates, and volumes at their full size."`
	RequestsPerMinute *int64 `json:"requests_per_minute,omitempty" minimum:"1" maximum:"1000000" doc:"Calls to the API. A minute's worth can come at once."`
}

// Usage is what counts against a Quota.
type Usage struct {
	Sandboxes        int64 `json:"sandboxes"`
	RunningSandboxes int64 `json:"running_sandboxes"`
	MemoryMB         int64 `json:"memory_mb"`
	StoredBytes      int64 `json:"stored_bytes"`
}

// Standing is a key's project and its organisation, each with its quota and usage.
type Standing struct {
	Organisation Organisation `json:"organisation"`
	Project      Project      `json:"project"`
}
