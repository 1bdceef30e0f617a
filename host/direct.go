package host

import (
	"context"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// lister implements hostapi.Lister.
type lister struct {
	publisher *publisher
	admitter  hostapi.Admitter
}

func (l lister) Listings(ctx context.Context, known uint64) (hostapi.Listings, error) {
	inventory, err := l.publisher.driver.Inventory(ctx, known)
	if err != nil {
		return hostapi.Listings{}, err
	}
	jobs, err := l.admitter.Jobs(ctx, 0)
	inventory.MemoryMB = min(inventory.MemoryMB, jobs.LimitMB)
	listings := hostapi.Listings{Version: inventory.Version, ByService: map[string][]hostapi.Listing{}}
	services, _ := l.publisher.describe(inventory)
	for _, service := range services {
		listings.ByService[service.Name] = append(listings.ByService[service.Name], hostapi.Listing{
			Address: l.publisher.address.String(), Meta: service.Meta, Tags: service.Tags,
		})
	}
	return listings, err
}
