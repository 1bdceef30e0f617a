package api

import "time"

// Pool is a warm pool as the control plane sees it.
type Pool struct {
	Name       string     `json:"name"`
	Job        string     `json:"job" doc:"The Nomad job that defines it."`
	Template   string     `json:"template"`
	Hypervisor string     `json:"hypervisor,omitempty" doc:"The hypervisor that it demands, if any."`
	Resources  Resources  `json:"resources"`
	Target     int        `json:"target" doc:"How many sandboxes to keep warm."`
	Max        int        `json:"max,omitempty" doc:"How many it keeps at most, if it grows with demand."`
	Warm       int        `json:"warm"`
	Starting   int        `json:"starting"`
	Problem    string     `json:"problem,omitempty" doc:"Why it cannot fill."`
	Hosts      []PoolHost `json:"hosts" nullable:"false" doc:"Those that have a slot of it, by name."`
}

// PoolHost is one host's share of a pool.
type PoolHost struct {
	Name     string `json:"name"`
	Warm     int    `json:"warm"`
	Starting int    `json:"starting"`
	Claimed  *int   `json:"claimed,omitempty" doc:"The slots that any tenant's sandboxes hold. Only an operator is told."`
}

// PoolStats is how a pool has served creates of late.
type PoolStats struct {
	StepSeconds int             `json:"step_seconds"`
	Total       PoolPoint       `json:"total"`
	Points      []PoolPoint     `json:"points" nullable:"false" doc:"One for each step, oldest first. The last is still being counted."`
	Hosts       []PoolHostStats `json:"hosts" nullable:"false" doc:"The total of each host that has one, by name."`
}

// PoolPoint sums up the creates that ended in one step, or in the whole window.
type PoolPoint struct {
	At       time.Time `json:"at" doc:"When it begins."`
	Creates  int64     `json:"creates" doc:"Those that ended in a sandbox."`
	Hits     int64     `json:"hits" doc:"Those of them that did not wait for a slot to start."`
	Failures int64     `json:"failures" doc:"Those that were accepted, and ended in none. They are not among creates."`
	P50MS    float64   `json:"p50_ms,omitempty" doc:"Absent if creates is 0."`
	P99MS    float64   `json:"p99_ms,omitempty" doc:"Absent if creates is 0."`
}

// PoolHostStats is one host's part of a total.
type PoolHostStats struct {
	Name string `json:"name"`
	PoolPoint
}
