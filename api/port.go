package api

import "time"

// How a request to a port's URL gives its token.
const (
	PortTokenHeader    = "X-Yurt-Token"
	PortTokenParameter = "yurt_token"
)

// PortProblemHeader holds the code of an error that Yurt, and not the guest, answers with at a port's URL.
const PortProblemHeader = "X-Yurt-Problem"

// PortEOF is the text message by which either side of a port's socket ends its bytes.
const PortEOF = "eof"

// MaxPortConnections is for all of a sandbox's ports together.
const MaxPortConnections = 256

// ExposePort is all of a port's settings. The zero value is a private port.
type ExposePort struct {
	Public         bool     `json:"public" required:"false" doc:"Let in anyone who has the URL."`
	KeepHost       bool     `json:"keep_host" required:"false" doc:"Show the server the URL's own host name, and not localhost."`
	FrameAncestors []string `json:"frame_ancestors,omitempty" maxItems:"16" doc:"The only origins that may frame its pages, in place of what the server says."`
}

// InterpreterPort is where the code interpreter listens. It runs any code that it is
// sent, so it cannot be made public.
const InterpreterPort = 49999

// AllPorts is the settings of a sandbox's ports that have none of their own.
type AllPorts struct {
	Public bool   `json:"public" required:"false" doc:"Let in anyone who has a URL, except at port 49999."`
	Host   string `json:"host,omitempty" maxLength:"260" doc:"The Host that servers are shown, where ${PORT} is the port. Defaults to the URL's own."`
}

// Port is a port of a sandbox that has a URL.
type Port struct {
	Port int    `json:"port"`
	URL  string `json:"url" doc:"The same for as long as the sandbox exists."`
	ExposePort
	CreatedAt time.Time `json:"created_at"`
}

// CreatePortToken asks for a token that opens one port.
type CreatePortToken struct {
	TTLSeconds int `json:"ttl_seconds,omitempty" minimum:"1" maximum:"31536000" doc:"Defaults to 24 hours."`
}

// PortToken opens one port of one sandbox. Token and Link are known only when it is made.
type PortToken struct {
	ID        string    `json:"id"`
	Token     string    `json:"token,omitempty" doc:"For the X-Yurt-Token header."`
	Link      string    `json:"link,omitempty" doc:"The port's URL with the token, for a browser or an iframe."`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
}
