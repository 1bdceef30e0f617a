package api

import "time"

// Verdict is what an audit event records.
type Verdict string

// The verdicts. All but the first and the last are refusals.
const (
	VerdictInjected    Verdict = "injected"
	VerdictDenied      Verdict = "denied"
	VerdictRateLimited Verdict = "rate_limited"
	VerdictUnavailable Verdict = "unavailable"
	VerdictChanged     Verdict = "changed"
)

// AuditEvent is an injection, a refusal or an administrative change.
type AuditEvent struct {
	ID         string    `json:"id"`
	At         time.Time `json:"at"`
	Verdict    Verdict   `json:"verdict" enum:"injected,denied,rate_limited,unavailable,changed"`
	Sandbox    string    `json:"sandbox,omitempty"`
	UserID     string    `json:"user_id,omitempty"`
	Credential string    `json:"credential,omitempty"`
	Protocol   string    `json:"protocol,omitempty" enum:"dns,udp,tcp,tls,http,https"`
	Host       string    `json:"host,omitempty"`
	Port       int       `json:"port,omitempty"`
	Method     string    `json:"method,omitempty"`
	Path       string    `json:"path,omitempty" doc:"Without its query string."`
	Rule       string    `json:"rule,omitempty" doc:"The rule that decided."`
	Count      int       `json:"count,omitempty" doc:"Set when the event stands for this many refusals that came too fast to list."`
	Actor      string    `json:"actor,omitempty" doc:"Who made a change: an API key's id, or operator:NAME."`
	Action     string    `json:"action,omitempty" doc:"What was changed, such as credential.set."`
	Detail     string    `json:"detail,omitempty" doc:"What it was changed to."`
}

// AuditFilter narrows a search of the audit log. Zero fields match anything.
type AuditFilter struct {
	Sandbox, UserID, Credential, Host, Actor string
	Verdict                                  Verdict
	Since, Until                             time.Time
	Cursor                                   string
	Limit                                    int
	// These name another project than the key's, which needs an admin key.
	Organisation, Project string
}
