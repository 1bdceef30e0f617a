package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// metricSlack lets a range that ends "now" take in the sample that its request causes.
const metricSlack = 5

func (s *server) routeObservations() {
	s.route("GET /sandboxes/{id}/metrics", "getSandboxUsage", s.metrics, "start", "end")
	s.route("GET /sandboxes/{id}/logs", "listSandboxEvents", s.logs, "start", "limit")
}

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"`
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

func (c call) number(name string, unset int64) (int64, error) {
	if !c.URL.Query().Has(name) {
		return unset, nil
	}
	number, err := strconv.ParseInt(c.URL.Query().Get(name), 10, 64)
	if err != nil || number < 0 {
		return 0, invalid("%s must be a whole number, and not negative", name)
	}
	return number, nil
}

// metrics has the present sample alone, since Yurt keeps no earlier ones.
func (s *server) metrics(ctx context.Context, c call) error {
	start, startErr := c.number("start", 0)
	end, endErr := c.number("end", math.MaxInt64)
	sandbox, err := s.sandbox(ctx, c)
	if err = cmp.Or(err, startErr, endErr); err != nil {
		return err
	}
	usage, err := s.service.SandboxUsage(ctx, c.caller, sandbox.ID)
	samples := []metric{}
	if guest := usage.Guest; guest != nil && guest.MeasuredAt.Unix()+metricSlack >= start && guest.MeasuredAt.Unix()-metricSlack <= end {
		samples = append(samples, metric{
			Timestamp: guest.MeasuredAt.UTC().Truncate(time.Millisecond), TimestampUnix: guest.MeasuredAt.Unix(),
			CPUCount: usage.Resources.VCPUs, CPUUsedPct: min(100, usage.Host.CPUPercent/float64(usage.Resources.VCPUs)),
			MemUsed: guest.MemoryBytes, MemTotal: guest.MemoryLimitBytes, MemCache: guest.CacheBytes, DiskUsed: guest.DiskBytes, DiskTotal: guest.DiskLimitBytes,
		})
	}
	return c.answer(http.StatusOK, samples, err)
}

type sandboxLogEntry struct {
	Timestamp time.Time         `json:"timestamp"`
	Level     string            `json:"level"`
	Message   string            `json:"message"`
	Fields    map[string]string `json:"fields"`
}

// logs has the sandbox's changes of state, as entries and again as lines.
func (s *server) logs(ctx context.Context, c call) error {
	start, startErr := c.number("start", 0)
	limit, limitErr := c.number("limit", maxPageSize)
	events, err := s.service.SandboxEvents(ctx, c.caller, c.PathValue("id"))
	entries, lines := []sandboxLogEntry{}, []map[string]any{}
	for _, event := range events {
		if event.At.UnixMilli() < start || int64(len(entries)) == limit {
			continue
		}
		entry := sandboxLogEntry{event.At.UTC(), "info", string(event.State), map[string]string{}}
		if event.Reason != "" {
			entry.Message += ": " + event.Reason
		}
		if event.State == api.StateFailed {
			entry.Level = "error"
		}
		line, _ := json.Marshal(map[string]string{"level": entry.Level, "logger": "lifecycle", "message": entry.Message})
		entries, lines = append(entries, entry), append(lines, map[string]any{"timestamp": entry.Timestamp, "line": string(line)})
	}
	return c.answer(http.StatusOK, map[string]any{"logs": lines, "logEntries": entries}, cmp.Or(err, startErr, limitErr))
}
