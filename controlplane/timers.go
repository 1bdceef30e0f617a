package controlplane

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	defaultIdleTimeout = 6 * time.Hour
	// idleSuspendsAtOnce is for each host, so that a batch that falls idle together does not swamp it.
	idleSuspendsAtOnce = 4
)

func (s *Service) expireSandboxes(ctx context.Context) error {
	doomed, deleteErr := s.store.Expire(ctx, s.retention)
	for _, row := range doomed {
		s.finishLater(row)
	}
	expiring, err := s.store.Expiring(ctx)
	for _, row := range expiring {
		// A guest must not be able to keep its slot by not answering.
		if row, beginErr := s.beginSuspend(ctx, row, "its time to live ran out", store.Plan{OrDisk: true, DiskOnly: row.OnExpiry == api.ExpirySuspendDisk}, ""); beginErr == nil {
			s.finishLater(row)
		} else if !errors.Is(beginErr, store.ErrConflict) {
			err = beginErr
		}
	}
	return errors.Join(deleteErr, err)
}

// suspendIdle asks a host only about the sandboxes whose timeout could have passed,
// so activity costs no write.
func (s *Service) suspendIdle(ctx context.Context, host string) error {
	rows, err := s.store.MaybeIdle(ctx, host)
	if len(rows) == 0 {
		return err
	}
	refs := make([]hostapi.Sandbox, len(rows))
	for i, row := range rows {
		refs[i] = row.Ref()
	}
	cpu, cpuErr := s.fleet.Slots(host).Idle(ctx, refs)
	traffic, trafficErr := s.fleet.Gateway(host).Idle(ctx, refs)
	if err := errors.Join(cpuErr, trafficErr); err != nil {
		return err
	}

	var suspends sync.WaitGroup
	defer suspends.Wait()
	room := idleSuspendsAtOnce
	for _, row := range rows {
		if idle := min(cpu[row.ID], traffic[row.ID]); idle < row.IdleTimeout {
			err = errors.Join(err, s.store.NoteActivity(ctx, row.ID, idle))
		} else if room--; room >= 0 {
			if row, err := s.beginSuspend(ctx, row, "it was idle for "+row.IdleTimeout.String(), store.Plan{Idle: true, OrDisk: goalOf(row) != row.State}, ""); err == nil {
				suspends.Go(func() { s.resume(row) })
			}
		}
	}
	return err
}
