// Package discovery lists the services' metrics in Consul, where Prometheus finds them.
package discovery

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/monitor"
)

const (
	// ServicePrefix and a part's name make its service's name in Consul.
	ServicePrefix = "yurt-metrics-"
	// metaPath has the path to scrape.
	metaPath = "metrics_path"

	lookInterval  = 30 * time.Second
	retryInterval = 2 * time.Second
	// forgetAfter leaves time for an alert about a service that has died.
	forgetAfter = "1h"
)

// Target is something for Prometheus to scrape.
type Target struct {
	Part    string
	Address netip.AddrPort
	// Prefix comes before the usual paths, for a part whose answers another passes on.
	Prefix string
}

// Advertise keeps a target registered with its machine's Consul agent, until ctx ends. Nomad
// would need a Consul token of its own to do this. Nothing acts on the checks.
func Advertise(ctx context.Context, client *consul.Client, target Target, log *slog.Logger) {
	agent, service := client.Agent(), target.registration()
	for registered, failing := false, false; ; {
		call, cancel := context.WithTimeout(ctx, lookInterval)
		var err error
		if registered {
			// An agent that has lost its data has forgotten it.
			_, _, err = agent.Service(service.ID, new(consul.QueryOptions).WithContext(call))
		}
		if !registered || err != nil {
			err = agent.ServiceRegisterOpts(service, consul.ServiceRegisterOpts{}.WithContext(call))
		}
		if cancel(); err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot register the metrics in Consul; retrying", "service", service.Name, "error", err)
		}
		pause := lookInterval
		if registered, failing = err == nil, err != nil; failing {
			pause = retryInterval
		}
		if !beacon.Sleep(ctx, pause) {
			break
		}
	}
	call, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = agent.ServiceDeregisterOpts(service.ID, new(consul.QueryOptions).WithContext(call))
}

func (t Target) registration() *consul.AgentServiceRegistration {
	service := &consul.AgentServiceRegistration{
		ID: fmt.Sprint(ServicePrefix, t.Part, "-", t.Address.Port()), Name: ServicePrefix + t.Part, Port: int(t.Address.Port()), Meta: map[string]string{metaPath: t.Prefix + monitor.MetricsPath},
	}
	// With no address it has its node's.
	checked := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), t.Address.Port())
	if !t.Address.Addr().IsUnspecified() {
		service.Address, checked = t.Address.Addr().String(), t.Address
	}
	check := func(name, path string) *consul.AgentServiceCheck {
		return &consul.AgentServiceCheck{CheckID: service.ID + ":" + name, Name: name, HTTP: "http://" + checked.String() + t.Prefix + path, Interval: "15s", Timeout: "10s"}
	}
	service.Checks = consul.AgentServiceChecks{check("alive", monitor.AlivePath), check("ready", monitor.ReadyPath)}
	service.Checks[0].DeregisterCriticalServiceAfter = forgetAfter
	return service
}
