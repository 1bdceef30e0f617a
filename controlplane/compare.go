package controlplane

import (
	"cmp"
	"context"
	"errors"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// compareHost fails the sandboxes that the host has lost, and releases those that
// it should not have. The record is read first, so that whatever it calls running
// was on the host before the host was asked.
func (s *Service) compareHost(ctx context.Context, host string) error {
	if known, _ := s.fleet.Host(host); !known.Healthy {
		// It is due again when it recovers.
		return nil
	}
	placements, err := s.store.Placements(ctx, host)
	if err != nil {
		return err
	}
	inventory, err := s.fleet.Slots(host).Inventory(ctx, 0)
	if err != nil {
		return err
	}
	held := map[string]hostapi.Slot{}
	for _, slot := range inventory.Slots {
		if slot.Sandbox.ID != "" {
			held[slot.Sandbox.ID] = slot
		}
	}
	var errs []error
	for _, placement := range placements {
		slot, present := held[placement.ID]
		delete(held, placement.ID)
		switch {
		case placement.State == api.StateFailed && slot.State == hostapi.SlotClaimed && placement.Placed:
			// Its host was lost and has returned. The VM is stopped and kept, for a wake to find.
			errs = append(errs, s.fleet.Slots(host).SetPaused(ctx, hostapi.Pause{Sandbox: placement.Sandbox, Step: placement.Step, Paused: true}))
		case placement.State == api.StateFailed && slot.State == hostapi.SlotClaimed:
			// The create was given up without hearing that its claim had landed.
			errs = append(errs, s.fleet.Slots(host).Release(ctx, placement.Sandbox))
		case !placement.State.HasVM() || placement.State == api.StateSuspending:
		case slot.Parked:
			errs = append(errs, s.unpark(ctx, placement.Sandbox, slot.Reason))
		case !present:
			errs = append(errs, s.markLost(ctx, placement, "its host no longer has it"))
		case slot.State == hostapi.SlotEnded:
			errs = append(errs, s.markLost(ctx, placement, slot.Reason))
		}
	}
	var unsettled error
	for _, slot := range held {
		if err := s.releaseIfStray(ctx, host, slot.Sandbox); errors.Is(err, errUnsettled) {
			unsettled = err
		} else {
			errs = append(errs, err)
		}
	}
	return cmp.Or(errors.Join(errs...), unsettled)
}

func (s *Service) markLost(ctx context.Context, sandbox store.Placement, reason string) error {
	err := s.store.MarkFailed(ctx, sandbox, reason)
	if errors.Is(err, store.ErrConflict) {
		return nil
	} else if err == nil {
		s.log.Warn("a sandbox has failed", "sandbox", sandbox.ID, "reason", reason)
	}
	return err
}

// releaseIfStray reads the row afresh, since a create or a wake may have begun meanwhile.
func (s *Service) releaseIfStray(ctx context.Context, host string, sandbox hostapi.Sandbox) error {
	row, err := s.store.Sandbox(ctx, sandbox.ID)
	switch {
	case errors.Is(err, store.ErrNotFound):
	case err != nil:
		return err
	case row.Placing():
		// Its search may end on another host, and then no change would name this one.
		return errUnsettled
	case row.State != api.StateDeleted && row.Host == host:
		return nil
	}
	return s.fleet.Slots(host).Release(ctx, sandbox)
}
