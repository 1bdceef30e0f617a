package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	// These outlast the limits that a host sets itself.
	captureTimeout  = 11 * time.Minute
	transferTimeout = 7 * time.Hour
	// sharedRetention is how long a template's or a base's files stay in a store after
	// the last snapshot that descends from them. Snapshots keep their own hold on the data.
	sharedRetention = 7 * 24 * time.Hour
)

// snapshotKey has Vault unwrap the project's key, which is made at first use.
func (s *Service) snapshotKey(ctx context.Context, project store.ProjectID) ([]byte, error) {
	wrapped, err := s.store.SnapshotKey(ctx, project, "")
	if err == nil && wrapped == "" {
		if wrapped, err = s.vault.NewSnapshotKey(ctx, int64(project)); err == nil {
			wrapped, err = s.store.SnapshotKey(ctx, project, wrapped)
		}
	}
	if err != nil {
		return nil, err
	}
	return s.vault.SnapshotKey(ctx, int64(project), wrapped)
}

// capture takes the snapshots, which are of one sandbox at one instant, unless that has been done.
func (s *Service) capture(ctx context.Context, capture hostapi.Capture, snapshots ...store.Snapshot) error {
	first := snapshots[0]
	if first.State != store.Capturing {
		return nil
	}
	capture.Sandbox, capture.Volumes = first.Sandbox, make([]string, api.MaxVolumes)
	var ids []string
	for _, snapshot := range snapshots {
		if ids = append(ids, snapshot.ID); snapshot.Drive >= 0 {
			capture.Volumes[snapshot.Drive] = snapshot.ID
		} else {
			capture.Snapshot = snapshot.ID
		}
	}
	var described hostapi.Snapshot
	if err := s.persist(ctx, first.Host, captureTimeout, "try again shortly", func(ctx context.Context) (err error) {
		described, err = s.fleet.Slots(first.Host).Capture(ctx, capture)
		return err
	}); err != nil {
		return err
	}
	return s.store.MarkCaptured(ctx, ids, described)
}

// storeSnapshot makes a captured snapshot durable. store.ErrConflict means that nothing wants it any more.
func (s *Service) storeSnapshot(ctx context.Context, snapshot store.Snapshot, key []byte) (store.Snapshot, error) {
	if snapshot.State == store.Stored {
		return snapshot, nil
	}
	// Forks then share their parent's changes in the store too.
	if parent, err := s.store.Snapshot(ctx, snapshot.Parent); err == nil && parent.State != store.Capturing {
		if _, err := s.storeSnapshot(ctx, parent, key); api.CodeOf(err) == api.CodeStorageUnavailable {
			return snapshot, err
		}
	}
	transfer := hostapi.Transfer{Snapshot: snapshot.ID, Project: int64(snapshot.Project), Key: key, Parent: snapshot.Parent}
	var stored hostapi.Stored
	err := s.persist(ctx, snapshot.Host, transferTimeout, "try again shortly", func(ctx context.Context) (err error) {
		stored, err = s.fleet.Archive(snapshot.Host).Store(ctx, transfer)
		return err
	})
	if err != nil {
		if _, gone := s.store.Snapshot(ctx, snapshot.ID); errors.Is(gone, store.ErrNotFound) {
			err = store.ErrConflict
		}
		return snapshot, err
	}
	keeper := snapshot.Host
	if host, _ := s.fleet.Host(keeper); host.SharedStore {
		keeper = ""
	}
	if err := s.store.KeepShared(ctx, stored.Shared, keeper, sharedRetention); err != nil {
		return snapshot, err
	}
	if err := s.store.SetOwnBytes(ctx, snapshot.ID, stored.OwnBytes); err != nil {
		return snapshot, err
	}
	return s.store.MarkStored(ctx, snapshot.ID, stored.Bytes, keepPeriodic)
}

// fetch gives a host a copy of a snapshot, by way of the store.
func (s *Service) fetch(ctx context.Context, host string, transfer hostapi.Transfer) error {
	snapshot, err := s.store.Snapshot(ctx, transfer.Snapshot)
	if err != nil {
		return err
	}
	transfer.Project = int64(snapshot.Project)
	if snapshot.State != store.Stored && snapshot.Host == host {
		// There is no other copy to try.
		return nil
	}
	if transfer.Key, err = s.snapshotKey(ctx, snapshot.Project); err != nil {
		return err
	}
	if _, err := s.storeSnapshot(ctx, snapshot, transfer.Key); err != nil {
		return err
	}
	return s.persist(ctx, host, transferTimeout, "try again shortly", func(ctx context.Context) error { return s.fleet.Archive(host).Fetch(ctx, transfer) })
}
