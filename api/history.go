package api

import (
	"context"
	"net/http"
	"time"
)

// UsageStep is the length of a Period, by the calendar in UTC.
type UsageStep string

// The steps.
const (
	UsageByHour  UsageStep = "hour"
	UsageByDay   UsageStep = "day"
	UsageByMonth UsageStep = "month"
)

// MaxPeriods bounds one UsageHistory.
const MaxPeriods = 10_000

// UsageQuery picks a history. The zero value is the key's project, this UTC month, by day.
type UsageQuery struct {
	Since, Until time.Time
	Step         UsageStep
	// Scope is ScopeProject or ScopeOrg.
	Scope Scope
	// Another project than the key's needs an admin key, and another organisation an operator's.
	Organisation, Project string
}

// UsageHistory is what a project or an organisation has used.
type UsageHistory struct {
	Since time.Time `json:"since" doc:"What was asked for, rounded down to an hour."`
	Until time.Time `json:"until" doc:"What was asked for, rounded up to an hour, or now if that is sooner."`
	Total Period    `json:"total"`
	Items []Period  `json:"items" doc:"Oldest first, with no gaps. The first and the last may be shorter than the step."`
}

// Period is usage from its start until the next one's. Time counts while a sandbox has a VM, paused or not.
type Period struct {
	Start               time.Time `json:"start"`
	SandboxSeconds      float64   `json:"sandbox_seconds" doc:"The time that sandboxes had a VM, paused or not."`
	VCPUSeconds         float64   `json:"vcpu_seconds" doc:"That time by each one's vCPUs, busy or not."`
	MemoryMBSeconds     float64   `json:"memory_mb_seconds" doc:"That time by each one's MiB of memory."`
	StoredByteSeconds   float64   `json:"stored_byte_seconds" doc:"Snapshots, suspended sandboxes, templates and volumes, by the time that each was kept."`
	EgressSentBytes     int64     `json:"egress_sent_bytes" doc:"From sandboxes to the hosts that they were allowed to reach."`
	EgressReceivedBytes int64     `json:"egress_received_bytes" doc:"From those hosts to sandboxes."`
}

// UsageHistory reads what a project or an organisation has used, up to now.
func (c *Client) UsageHistory(ctx context.Context, query UsageQuery) (UsageHistory, error) {
	return call[UsageHistory](ctx, c, http.MethodGet, withQuery("/usage/history", map[string]string{
		"since": queryTime(query.Since), "until": queryTime(query.Until), "step": string(query.Step), "scope": string(query.Scope),
		"organisation": query.Organisation, "project": query.Project,
	}), nil)
}

func queryTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Format(time.RFC3339Nano)
}
