package fleet

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// Directory is where hosts list themselves and their pools.
type Directory interface {
	// Watch gives set all of a service's listings whenever they may have changed, until
	// ctx ends. It calls failed each time that it cannot learn them.
	Watch(ctx context.Context, service string, set func([]hostapi.Listing), failed func())
}

const (
	retryInterval = 500 * time.Millisecond
	// restPerEntry keeps a watch to the same share of a core in any fleet, since
	// Consul answers each change with every entry.
	restPerEntry = 2 * time.Millisecond
	// queryWait bounds how long a Consul that has fallen silent passes for one with no news.
	queryWait = 20 * time.Second
)

type consulDirectory struct {
	client *consul.Client
	log    *slog.Logger
}

// InConsul follows Consul by blocking query.
func InConsul(client *consul.Client, log *slog.Logger) Directory { return consulDirectory{client, log} }

func (d consulDirectory) Watch(ctx context.Context, service string, set func([]hostapi.Listing), failed func()) {
	var index uint64
	for failing := false; ; {
		query, cancel := context.WithTimeout(ctx, queryWait*3/2)
		entries, meta, err := d.client.Health().Service(service, "", false, (&consul.QueryOptions{WaitIndex: index, WaitTime: queryWait}).WithContext(query))
		if cancel(); ctx.Err() != nil {
			return
		} else if err != nil {
			if !failing {
				d.log.Warn("cannot watch Consul; asking hosts instead", "service", service, "error", err)
			}
			index, failing = 0, true
			failed()
			beacon.Sleep(ctx, retryInterval)
			continue
		}
		if meta.LastIndex != index || index == 0 {
			listings := make([]hostapi.Listing, len(entries))
			for i, entry := range entries {
				listings[i] = listingOf(entry)
			}
			set(listings)
		}
		index, failing = max(meta.LastIndex, 1), false
		beacon.Sleep(ctx, time.Duration(len(entries))*restPerEntry)
	}
}

func listingOf(entry *consul.ServiceEntry) hostapi.Listing {
	service := entry.Service
	listing := hostapi.Listing{Address: net.JoinHostPort(service.Address, strconv.Itoa(service.Port)), Meta: service.Meta, Tags: service.Tags, Health: hostapi.Sick}
	switch {
	case slices.ContainsFunc(entry.Checks, func(c *consul.HealthCheck) bool { return c.CheckID == "serfHealth" && c.Status != consul.HealthPassing }):
		listing.Health = hostapi.Unheard
	case entry.Checks.AggregatedStatus() == consul.HealthPassing:
		listing.Health = hostapi.Well
	}
	return listing
}
