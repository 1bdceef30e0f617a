package controlplane

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	deletesAtOnce = 16
	slowRelease   = 200 * time.Millisecond
	// askedDeletion is the reason of a delete that named this one sandbox.
	askedDeletion = "a caller asked for its deletion"
)

// DeleteSandbox ends a sandbox's VM and removes its files. Its record stays.
func (s *Service) DeleteSandbox(ctx context.Context, caller Caller, id string) (api.Sandbox, error) {
	before, err := s.owned(ctx, caller, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	row, err := s.store.MarkDeleting(ctx, id, askedDeletion)
	switch {
	case errors.Is(err, store.ErrConflict):
		return describe(before), nil
	case err != nil:
		return api.Sandbox{}, err
	case caller.Async:
		s.finishLater(row)
		return describe(row), nil
	default:
		return describe(row), s.finishDelete(s.outlast(ctx), row)
	}
}

// DeleteSandboxes deletes all that match a filter, and returns their ids.
func (s *Service) DeleteSandboxes(ctx context.Context, caller Caller, filter api.SandboxFilter) (api.Deleted, error) {
	deleted := api.Deleted{IDs: []string{}}
	if filter.State == "" && filter.UserID == "" && len(filter.Metadata) == 0 {
		return deleted, invalid("give state, user_id or metadata, to say which sandboxes to delete")
	}
	if err := cmp.Or(checkText("user_id", filter.UserID), checkMetadata(filter.Metadata)); err != nil {
		return deleted, err
	}
	rows, err := s.store.MarkAllDeleting(ctx, caller.Project, filter, askedDeletion+", by a filter")
	if err != nil {
		return deleted, err
	}
	var deletes errgroup.Group
	deletes.SetLimit(deletesAtOnce)
	var failed atomic.Bool
	for _, row := range rows {
		if deleted.IDs = append(deleted.IDs, row.ID); caller.Async {
			s.finishLater(row)
			continue
		}
		deletes.Go(func() (err error) {
			// After one failure the leader does the rest, and the caller need not wait.
			if !failed.Load() {
				err = s.finishDelete(s.outlast(ctx), row)
			}
			failed.CompareAndSwap(false, err != nil)
			return err
		})
	}
	return deleted, deletes.Wait()
}

func (s *Service) finishDelete(ctx context.Context, row store.Sandbox) (err error) {
	defer s.beat(row.ID)()
	defer deleting.since(time.Now(), &err)
	if row.Network != nil {
		// If its host is slow, the VM may be running on, so its network is closed meanwhile.
		defer time.AfterFunc(slowRelease, func() { s.repair(row.ID) }).Stop()
	}
	if err := s.takeOffHost(ctx, row); err != nil {
		return err
	}
	if err := s.store.MarkDeleted(ctx, row.ID); err != nil {
		return err
	}
	s.leaveVault(ctx, row)
	return nil
}

// takeOffHost leaves a lost host to end its copy when it returns.
func (s *Service) takeOffHost(ctx context.Context, row store.Sandbox) error {
	if row.Host == "" {
		return nil
	}
	if host, _ := s.fleet.Host(row.Host); host.Lost {
		if abandoned, err := s.abandon(ctx, row); abandoned || err != nil {
			return err
		}
	}
	if err := s.detachVolumes(ctx, row); err != nil {
		return err
	}
	return s.persist(ctx, row.Host, hostTimeout, "the deletion is recorded, and will be finished", func(ctx context.Context) error {
		return s.fleet.Slots(row.Host).Release(ctx, row.Ref())
	})
}
