package controlplane

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// An attendant is a sandbox that holds a volume while no other does, since only a guest may
// read its disk. It is an ordinary one with a short time to live, so whatever becomes of this
// replica, the leader deletes it, which stores the volume.
const (
	attendantLife      = 30 * time.Second
	attendantMount     = "/volume"
	holderPollInterval = 100 * time.Millisecond
	// wantedFor covers a create's way from dismissing an attendant to taking the volume.
	wantedFor     = 15 * time.Second
	maxDismissals = 5
)

// holder waits until a sandbox that can serve calls has the volume.
func (s *Service) holder(ctx context.Context, caller Caller, id string) (store.Volume, error) {
	for deadline := time.Now().Add(defaultWait); ; {
		volume, err := s.store.VolumeByID(ctx, caller.Project, id)
		if err != nil {
			return volume, err
		}
		ready := false
		if volume.Sandbox != "" {
			ready, err = s.readyHolder(ctx, volume)
		} else if !volume.Wanted {
			err = s.startAttendant(ctx, caller, volume)
		}
		switch code := api.CodeOf(err); {
		case ready:
			return volume, nil
		case code == api.CodeSandboxPaused || code == api.CodeSandboxSuspended:
			return volume, api.Problemf(api.CodeVolumeInUse, "sandbox %s has the volume and is paused; resume it or delete it, or let it resume by itself", volume.Sandbox)
		case err != nil && code != api.CodeSandboxNotRunning && code != api.CodeOvertaken && !errors.Is(err, store.ErrNotFound):
			return volume, err
		case time.Now().After(deadline) || !beacon.Sleep(ctx, holderPollInterval):
			return volume, api.Problemf(api.CodeUnavailable, "volume %q is still passing from one sandbox to another; try again", volume.Name)
		}
	}
}

func (s *Service) readyHolder(ctx context.Context, volume store.Volume) (bool, error) {
	row, err := s.store.Sandbox(ctx, volume.Sandbox)
	switch {
	case err != nil || row.State == api.StateCreating || row.State == api.StateDeleting || row.State == api.StateDeleted:
		return false, err
	case row.State == api.StateFailed && volume.Attended:
		return false, s.dismissAttendants(ctx, row.Project, []string{volume.Name})
	case row.State == api.StateFailed:
		return false, api.Problemf(api.CodeVolumeInUse, "sandbox %s has the volume and has failed; wake it or delete it", row.ID)
	case volume.Attended && !s.renewAttendant(ctx, row.ID):
		return false, nil
	}
	_, err = s.rouse(ctx, row)
	return err == nil, err
}

// startAttendant is content if another sandbox takes the volume first.
func (s *Service) startAttendant(ctx context.Context, caller Caller, volume store.Volume) error {
	row, err := s.planCreate(ctx, caller, api.CreateSandbox{
		Metadata: map[string]string{store.AttendantLabel: volume.ID}, Volumes: []api.Mount{{Name: volume.Name, Path: attendantMount}},
		TTLSeconds: int(attendantLife.Seconds()), IdleTimeoutSeconds: new(0),
	}, nil)
	if err == nil {
		row, err = s.store.InsertSandbox(ctx, row, store.Attempt{}, nil)
	}
	if api.CodeOf(err) == api.CodeVolumeInUse {
		return nil
	} else if err == nil {
		// Other calls may be waiting for it too.
		_, err = s.finishCreate(s.life, row)
	}
	if err != nil {
		if now, _ := s.store.Sandbox(ctx, row.ID); now.State == api.StateDeleting || now.State == api.StateDeleted {
			return nil
		}
	}
	return err
}

func (s *Service) renewAttendant(ctx context.Context, id string) bool {
	_, err := s.store.Update(ctx, id, store.Settings{TTL: new(attendantLife)})
	return err == nil
}

// keepAttendant renews one for as long as a call lasts.
func (s *Service) keepAttendant(id string) (stop func()) {
	ctx, stop := context.WithCancel(s.life)
	go func() {
		for beacon.Sleep(ctx, attendantLife/6) {
			s.renewAttendant(s.life, id)
		}
	}()
	return stop
}

// dismissAttendants returns once these volumes are stored, and free of them.
func (s *Service) dismissAttendants(ctx context.Context, project store.ProjectID, names []string) error {
	rows, err := s.store.DismissAttendants(ctx, project, names)
	var deletes errgroup.Group
	for _, row := range rows {
		deletes.Go(func() error { return s.finishDelete(s.life, row) })
	}
	return cmp.Or(err, deletes.Wait())
}

// pastAttendants calls record, which takes these volumes, once their attendants have given way.
func (s *Service) pastAttendants(ctx context.Context, project store.ProjectID, mounts []api.Mount, record func() (store.Sandbox, error)) (row store.Sandbox, err error) {
	if len(mounts) == 0 {
		return record()
	}
	names := make([]string, len(mounts))
	for i, mount := range mounts {
		names[i] = mount.Name
	}
	defer func() { _ = s.store.WantVolumes(s.life, project, names, 0) }()
	for range maxDismissals {
		if err := cmp.Or(s.store.WantVolumes(ctx, project, names, wantedFor), s.dismissAttendants(ctx, project, names)); err != nil {
			return row, err
		}
		if row, err = record(); !errors.Is(err, store.ErrAttended) {
			break
		}
	}
	return row, err
}

// deletePastAttendant does not wait for an attendant to store what is about to be deleted.
func (s *Service) deletePastAttendant(ctx context.Context, project store.ProjectID, name, id string) (err error) {
	for range maxDismissals {
		rows, dismissErr := s.store.DismissAttendants(ctx, project, []string{name})
		err = cmp.Or(dismissErr, s.store.DeleteVolume(ctx, project, name, id))
		for _, row := range rows {
			// The leader finishes one that fails here.
			_ = s.finishDelete(s.life, row)
		}
		if !errors.Is(err, store.ErrAttended) {
			break
		}
	}
	return err
}
