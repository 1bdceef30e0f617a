package fleet_test

import (
	"fmt"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/monitor"
	"github.com/yurt-sandbox/yurt/internal/monitor/discovery"
	"github.com/yurt-sandbox/yurt/internal/monitor/monitortest"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func replicaMetrics(m *machine) string { return "http://" + m.ip + ":7410" + monitor.MetricsPath }

func (c *cluster) testMonitoring(t *testing.T) {
	for _, part := range []string{"control", "host", "gateway", "driver"} {
		Eventually(t, func() error {
			passing, _, err := consulClient(t).Health().Service(discovery.ServicePrefix+part, "", true, nil)
			if len(passing) != 2 {
				return fmt.Errorf("%d of %s pass their checks in Consul: %w", len(passing), part, err)
			}
			for _, entry := range passing {
				service := entry.Service
				monitortest.AwaitPositive(t, fmt.Sprint("http://", service.Address, ":", service.Port, service.Meta["metrics_path"]), "yurt_ready", "process_open_fds")
			}
			return nil
		})
	}
	for series, want := range map[string]float64{"yurt_leader": 1, `yurt_hosts{state="ready"}`: 2, "yurt_pool_target_slots": warm} {
		c.awaitSum(t, series, want)
	}
}

// awaitSum adds a series up over the replicas.
func (c *cluster) awaitSum(t *testing.T, series string, want float64) {
	t.Helper()
	Eventually(t, func() error {
		var sum float64
		for _, m := range c.controls {
			sum += Must(monitortest.Get(replicaMetrics(m)))(t).Sum(series)
		}
		if sum != want {
			return fmt.Errorf("the replicas' %s adds up to %v, not %v", series, sum, want)
		}
		return nil
	})
}

// wantOutage checks that each replica reports it, and whether a balancer would still send them calls.
func (c *cluster) wantOutage(t *testing.T, dependency string, ready bool) {
	t.Helper()
	c.awaitSum(t, `yurt_dependency_up{dependency="`+dependency+`"}`, 0)
	for _, m := range c.controls {
		Equal(t, "whether "+m.name+" is ready without "+dependency, c.healthy(t.Context(), m) == nil, ready)
	}
}
