package controlplane

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// Traffic reads what one of the caller's sandboxes has sent and received. It wakes nothing, and is no activity.
func (s *Service) Traffic(ctx context.Context, caller Caller, id string) (traffic api.Traffic, _ error) {
	row, err := s.owned(ctx, caller, id)
	if err != nil {
		return traffic, err
	}
	if row.Network != nil && row.Host != "" {
		s.freshen(ctx, row.Host, s.collectTraffic)
	}
	traffic.Items, err = s.store.Traffic(ctx, row.ID)
	for _, item := range traffic.Items {
		traffic.SentBytes += item.SentBytes
		traffic.ReceivedBytes += item.ReceivedBytes
	}
	return traffic, err
}

// collectTraffic moves a gateway's counts to the record, as collectAudit does its events.
func (s *Service) collectTraffic(ctx context.Context, host string) error {
	var stored hostapi.BatchID
	for range batchesPerPass {
		batch, err := s.fleet.Gateway(host).Traffic(ctx, stored)
		if err != nil || len(batch.Counts) == 0 {
			return err
		}
		if err := s.store.AddTraffic(ctx, host, batch); err != nil {
			return err
		}
		stored = batch.BatchID
	}
	return nil
}
