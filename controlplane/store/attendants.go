package store

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// AttendantLabel marks a sandbox that the service has made to reach a volume's files.
// No caller's metadata can have a key with an equals sign.
const AttendantLabel = "yurt=attendant"

// notAttendant keeps those out of a list of sandboxes.
const notAttendant = ` NOT metadata ? '` + AttendantLabel + `' `

// VolumeByID finds one of a project's.
func (s *Store) VolumeByID(ctx context.Context, project ProjectID, id string) (Volume, error) {
	return one[Volume](ctx, s.db, noVolume(id), `SELECT`+volumeColumns+`FROM volumes WHERE project_id = $1 AND id = $2`, project, id)
}

func noVolume(id string) error {
	return api.Problemf(api.CodeVolumeNotFound, "this project has no volume with the id %.64q", id)
}

// WantVolumes keeps new attendants from these for a while, or with 0 no longer.
func (s *Store) WantVolumes(ctx context.Context, project ProjectID, names []string, while time.Duration) error {
	return s.exec(ctx, `
		UPDATE volumes SET wanted_until = now() + $3::interval
		WHERE id IN (SELECT id FROM volumes WHERE project_id = $1 AND name = ANY ($2) ORDER BY name FOR UPDATE)`, project, names, while)
}

// DismissAttendants records the intent to delete those that have these volumes.
func (s *Store) DismissAttendants(ctx context.Context, project ProjectID, names []string) ([]Sandbox, error) {
	return all[Sandbox](ctx, s.db, `
		UPDATE sandboxes SET`+deleting+`, reason = 'it gave up its volume'
		WHERE state <> 'deleted' AND NOT`+notAttendant+`AND id IN (SELECT sandbox_id FROM volumes WHERE project_id = $1 AND name = ANY ($2))
		RETURNING`+sandboxColumns, project, names)
}
