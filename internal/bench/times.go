package bench

import (
	"slices"
	"time"
)

// Work names something that is timed.
type Work string

// The kinds of work. Those that make a sandbox run end with its first command, but for WarmCreate.
const (
	WarmCreate   Work = "warm create"
	FirstCommand Work = "warm create and first command"
	Command      Work = "command in a running sandbox"
	PoolMiss     Work = "pool miss to first command"
	Suspend      Work = "suspend with 10 MiB changed"
	Wake         Work = "wake to first command"
	Fork         Work = "fork to first command"
	Upload       Work = "file upload"
	Download     Work = "file download"
	Output       Work = "command output"
	Burst        Work = "burst of creates"
)

// Samples are the times that one kind of work took.
type Samples []time.Duration

// Percentile is by nearest rank, so it is always a time that was measured. It is in milliseconds.
func (s Samples) Percentile(p int) float64 {
	return float64(slices.Sorted(slices.Values(s))[(len(s)*p+99)/100-1].Microseconds()) / 1000
}

// Times holds a run's samples.
type Times map[Work]Samples

// Add records work that began then and has just ended.
func (t Times) Add(work Work, began time.Time) { t[work] = append(t[work], time.Since(began)) }

// Ratio divides one work's time by another's, at a percentile.
func (t Times) Ratio(work, baseline Work, p int) float64 {
	return t[work].Percentile(p) / t[baseline].Percentile(p)
}

// Row sums up one kind of work.
type Row struct {
	Work    Work    `json:"work"`
	Samples int     `json:"samples"`
	P50MS   float64 `json:"p50_ms"`
	P90MS   float64 `json:"p90_ms"`
	P99MS   float64 `json:"p99_ms"`
	// MiBPerSecond is a transfer's rate at the median.
	MiBPerSecond float64 `json:"mib_per_second,omitempty"`
}

// Rows leaves out the work that was not done.
func (t Times) Rows(works ...Work) []Row {
	rows := []Row{}
	for _, work := range works {
		if s := t[work]; len(s) > 0 {
			row := Row{Work: work, Samples: len(s), P50MS: s.Percentile(50), P90MS: s.Percentile(90), P99MS: s.Percentile(99)}
			if work == Upload || work == Download || work == Output {
				row.MiBPerSecond = float64(int(10_000*TransferMiB/row.P50MS)) / 10
			}
			rows = append(rows, row)
		}
	}
	return rows
}
