package controlplane

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// VolumeRef has a volume's id, which unlike its name no later volume can have.
type VolumeRef struct {
	ID, Name string
	// Token, if set, opens its files to the role of the key that asked for it, while that key works.
	Token string
}

// CreateOpenVolume is CreateVolume with a token.
func (s *Service) CreateOpenVolume(ctx context.Context, caller Caller, name string) (VolumeRef, error) {
	// First, so that no volume is made for a caller who then hears only of an outage.
	key, err := s.tokenKey(ctx)
	if err != nil {
		return VolumeRef{}, err
	}
	row, err := s.store.CreateVolume(ctx, caller.Project, name, defaultVolumeMB, store.Attempt{})
	return VolumeRef{row.ID, row.Name, key.pass(volumePass, caller.KeyID, row.ID)}, err
}

// OpenVolume returns the same token to the same key each time.
func (s *Service) OpenVolume(ctx context.Context, caller Caller, id string) (VolumeRef, error) {
	row, err := s.volumeByID(ctx, caller, id)
	if err != nil {
		return VolumeRef{}, err
	}
	key, err := s.tokenKey(ctx)
	if err != nil {
		return VolumeRef{}, err
	}
	return VolumeRef{row.ID, row.Name, key.pass(volumePass, caller.KeyID, row.ID)}, nil
}

// AdmitVolume is Admit for the holder of a volume's token, who may then make calls about that volume's files.
func (s *Service) AdmitVolume(ctx context.Context, token, id string, action Action) (Admission, error) {
	return s.admitPass(ctx, token, volumePass, id, action)
}

// VolumeRefs is Volumes with their ids.
func (s *Service) VolumeRefs(ctx context.Context, caller Caller, cursor string, limit int) (api.Page[VolumeRef], error) {
	var after string
	if err := readCursor(cursor, &after); err != nil {
		return api.Page[VolumeRef]{}, err
	}
	rows, err := s.store.Volumes(ctx, caller.Project, after, limit+1)
	return describePage(rows, limit, func(last store.Volume) any { return last.Name }, func(row store.Volume) VolumeRef { return VolumeRef{ID: row.ID, Name: row.Name} }), err
}

// DeleteVolumeByID is DeleteVolume.
func (s *Service) DeleteVolumeByID(ctx context.Context, caller Caller, id string) error {
	row, err := s.volumeByID(ctx, caller, id)
	if err != nil {
		return err
	}
	return s.deletePastAttendant(ctx, caller.Project, row.Name, id)
}

func (s *Service) volumeByID(ctx context.Context, caller Caller, id string) (store.Volume, error) {
	if err := checkText("a volume's id", id); err != nil {
		return store.Volume{}, err
	}
	return s.store.VolumeByID(ctx, caller.Project, id)
}
