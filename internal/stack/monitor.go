package stack

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"

	"github.com/yurt-sandbox/yurt/host"
	"github.com/yurt-sandbox/yurt/internal/monitor"
)

// logLevelVariable sets the three services' --log-level, until the next `up`.
const logLevelVariable = "YURT_LOG_LEVEL"

var monitorPorts = map[string]port{Control: portControlMetrics, Host: portHostMetrics, Gateway: portGatewayMetrics, Driver: portHostMetrics}

// MetricsURL is where a process is scraped, or "" if it is not Yurt's own. Its /healthz and /readyz are beside that.
func (s *Stack) MetricsURL(process string) string {
	p, monitored := monitorPorts[process]
	switch {
	case !monitored:
		return ""
	case process == Driver:
		return s.url(p) + host.DriverPrefix + monitor.MetricsPath
	default:
		return s.url(p) + monitor.MetricsPath
	}
}

func logLevel() (level slog.Level, _ error) {
	if text := os.Getenv(logLevelVariable); level.UnmarshalText([]byte(cmp.Or(text, "info"))) != nil {
		return level, fmt.Errorf("%s is %q, and must be debug, info, warn or error", logLevelVariable, text)
	}
	return level, nil
}
