package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

// Volume is a volume's row. Its fields are in the order of volumeColumns.
type Volume struct {
	ID, Name      string
	SizeMB        int
	Sandbox, Path string
	// Snapshot is "" until it has been stored.
	Snapshot  string
	StoredAt  *time.Time
	CreatedAt time.Time
	Drive     int
	// Attended is set if Sandbox is an attendant, and Wanted while a create is about to take it.
	Attended, Wanted bool
}

const volumeColumns = ` id, name, size_mb, coalesce(sandbox_id, ''), path, coalesce(snapshot_id, ''), stored_at, created_at, drive,
	EXISTS (SELECT FROM sandboxes WHERE id = volumes.sandbox_id AND NOT` + notAttendant + `), wanted_until > now() `

// ErrAttended means that an attendant has the volume, and can be dismissed.
var ErrAttended = api.Problemf(api.CodeVolumeInUse, "the volume's files are being read or written through the API; try again")

// CreateVolume refuses a name that the project has.
func (s *Store) CreateVolume(ctx context.Context, project ProjectID, name string, sizeMB int, attempt Attempt) (volume Volume, err error) {
	id := NewID("v")
	err = s.keyed(ctx, attempt, id, func(tx pgx.Tx) error {
		volume, err = one[Volume](ctx, tx, api.Problemf(api.CodeVolumeExists, "this project has a volume named %q", name), `
			INSERT INTO volumes (id, project_id, name, size_mb) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING`+volumeColumns, id, project, name, sizeMB)
		return err
	})
	return volume, err
}

// Volume finds one by name.
func (s *Store) Volume(ctx context.Context, project ProjectID, name string) (Volume, error) {
	return findVolume(ctx, s.db, project, name, "")
}

func findVolume(ctx context.Context, db querier, project ProjectID, name, lock string) (Volume, error) {
	return one[Volume](ctx, db, api.Problemf(api.CodeVolumeNotFound, "this project has no volume %q; `yurt volume ls` lists them", name),
		`SELECT`+volumeColumns+`FROM volumes WHERE project_id = $1 AND name = $2 `+lock, project, name)
}

// lockFree holds a volume that no sandbox has until the transaction ends.
func lockFree(ctx context.Context, tx pgx.Tx, project ProjectID, name string) error {
	volume, err := findVolume(ctx, tx, project, name, "FOR UPDATE")
	if err == nil && volume.Sandbox != "" {
		// Again, since a statement that waited for the lock cannot see a holder that came meanwhile.
		volume, err = findVolume(ctx, tx, project, name, "")
	}
	switch {
	case err != nil || volume.Sandbox == "":
		return err
	case volume.Attended:
		return ErrAttended
	default:
		return api.Problemf(api.CodeVolumeInUse, "volume %q belongs to sandbox %s until that is deleted", name, volume.Sandbox)
	}
}

// Volumes lists a project's by name, from just after one.
func (s *Store) Volumes(ctx context.Context, project ProjectID, after string, limit int) ([]Volume, error) {
	return all[Volume](ctx, s.db, `SELECT`+volumeColumns+`FROM volumes WHERE project_id = $1 AND name > $2 ORDER BY name LIMIT $3`, project, after, limit)
}

// VolumesOf lists a sandbox's, in the order of their drives.
func (s *Store) VolumesOf(ctx context.Context, sandbox string) ([]Volume, error) {
	return all[Volume](ctx, s.db, `SELECT`+volumeColumns+`FROM volumes WHERE sandbox_id = $1 ORDER BY drive`, sandbox)
}

// DeleteVolume refuses one that a sandbox has, unless that is being deleted and only
// waits to store it. With id set, it spares a later volume of that name.
func (s *Store) DeleteVolume(ctx context.Context, project ProjectID, name, id string) error {
	return explain(pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if volume, err := findVolume(ctx, tx, project, name, "FOR UPDATE"); err != nil {
			return err
		} else if id != "" && id != volume.ID {
			return noVolume(id)
		}
		if _, err := tx.Exec(ctx, `
			UPDATE volumes SET sandbox_id = NULL WHERE project_id = $1 AND name = $2
				AND EXISTS (SELECT FROM sandboxes WHERE id = sandbox_id AND state = 'deleting')`, project, name); err != nil {
			return err
		}
		if err := lockFree(ctx, tx, project, name); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `DELETE FROM volumes WHERE project_id = $1 AND name = $2`, project, name)
		return err
	}))
}

func attachVolumes(ctx context.Context, tx pgx.Tx, row Sandbox) error {
	// By name, so that two creates cannot each hold what the other waits for.
	for _, mount := range slices.SortedFunc(slices.Values(row.Mounts), func(a, b api.Mount) int { return strings.Compare(a.Name, b.Name) }) {
		err := lockFree(ctx, tx, row.Project, mount.Name)
		if err == nil {
			_, err = tx.Exec(ctx, `UPDATE volumes SET sandbox_id = $3, drive = $4, path = $5 WHERE project_id = $1 AND name = $2`,
				row.Project, mount.Name, row.ID, slices.Index(row.Mounts, mount), mount.Path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// KeepVolumes makes a delete's snapshots its volumes' content, while it still has them.
func (s *Store) KeepVolumes(ctx context.Context, seen Sandbox) error {
	return s.exec(ctx, advanceVolumes, seen.ID, seen.Step)
}
