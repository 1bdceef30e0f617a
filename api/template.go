package api

import "time"

// DefaultTag is the tag that a template's bare name means.
const DefaultTag = "latest"

// BuildState is where a build is in its life.
type BuildState string

// The states of a build.
const (
	BuildBuilding  BuildState = "building"
	BuildReady     BuildState = "ready"
	BuildFailed    BuildState = "failed"
	BuildCancelled BuildState = "cancelled"
)

// BuildTemplate asks for a new version of a template. It has one of Image, Dockerfile and Snapshot.
type BuildTemplate struct {
	Name                string            `json:"name" maxLength:"64" doc:"Lowercase letters, digits, dots, dashes and underscores."`
	Tags                []string          `json:"tags,omitempty" maxItems:"16" doc:"These move to the version once it is ready. Defaults to latest."`
	Image               string            `json:"image,omitempty" maxLength:"512" doc:"An OCI image."`
	Dockerfile          string            `json:"dockerfile,omitempty" doc:"A Dockerfile's text."`
	Snapshot            string            `json:"snapshot,omitempty" maxLength:"64" doc:"A snapshot's id."`
	Context             string            `json:"context,omitempty" maxLength:"64" doc:"The id of the uploaded files that COPY reads."`
	Args                map[string]string `json:"args,omitempty" doc:"Values for ARG."`
	Target              string            `json:"target,omitempty" maxLength:"128" doc:"The stage to build. Defaults to the last."`
	NoCache             bool              `json:"no_cache,omitempty" doc:"Run every step again."`
	StartCommand        string            `json:"start_command,omitempty" doc:"A shell line that is already running in each new sandbox. Defaults to the Dockerfile's ENTRYPOINT and CMD."`
	ReadyCommand        string            `json:"ready_command,omitempty" doc:"A shell line that is repeated until it succeeds. Defaults to the Dockerfile's HEALTHCHECK."`
	ReadyPort           int               `json:"ready_port,omitempty" minimum:"1" maximum:"65535" doc:"Wait until this port takes a connection."`
	ReadyTimeoutSeconds int               `json:"ready_timeout_seconds,omitempty" minimum:"1" maximum:"3600" doc:"Defaults to 300."`
	Resources           Resources         `json:"resources,omitzero" required:"false" doc:"The size of the build's sandboxes, and the default of the template's."`
	Network             *Network          `json:"network,omitempty" doc:"What RUN and the start command may reach during the build. Unset, they have no network."`
	TimeoutSeconds      int               `json:"timeout_seconds,omitempty" minimum:"1" maximum:"21600" doc:"Defaults to an hour."`
}

// Build is one attempt at a template. Once it is ready, its id names a version that never changes.
type Build struct {
	ID         string     `json:"id"`
	Template   string     `json:"template,omitempty" doc:"Unset for the build that a create's image set off."`
	State      BuildState `json:"state" enum:"building,ready,failed,cancelled"`
	Source     string     `json:"source" doc:"What it is built from."`
	Error      string     `json:"error,omitempty"`
	Version    bool       `json:"version" doc:"Whether it is a version. A build that only readies one for another size or host is not."`
	Resources  Resources  `json:"resources,omitzero" required:"false"`
	CreatedAt  time.Time  `json:"created_at"`
	FinishedAt *time.Time `json:"finished_at,omitempty"`
}

// BuildContext is an upload of the files that a Dockerfile copies.
type BuildContext struct {
	ID string `json:"id"`
}

// Template is a name that sandboxes can be made from.
type Template struct {
	Name     string            `json:"name"`
	Shared   bool              `json:"shared,omitempty" doc:"It is installed on the hosts, for every project."`
	Tags     map[string]string `json:"tags" doc:"The version that each tag names."`
	Versions int               `json:"versions"`
}

// Tag points a tag at a version.
type Tag struct {
	Version string `json:"version" maxLength:"64" doc:"A ready build's id."`
}

// RegistryLogin is what a project pulls a registry's images with.
type RegistryLogin struct {
	Username string `json:"username" minLength:"1" maxLength:"256"`
	Password string `json:"password" minLength:"1" maxLength:"16384" doc:"It is never returned, and never enters a sandbox."`
}

// Registry is one that a project has logged in to.
type Registry struct {
	Host      string    `json:"host"`
	Username  string    `json:"username"`
	UpdatedAt time.Time `json:"updated_at"`
}
