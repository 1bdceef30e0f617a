package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const defaultVolumeMB = 8192

// CreateVolume only records it. Its file system is made when it is first attached.
func (s *Service) CreateVolume(ctx context.Context, caller Caller, create api.CreateVolume) (api.Volume, error) {
	attempt := caller.attempt("volume", create)
	volume, err := s.store.CreateVolume(ctx, caller.Project, create.Name, cmp.Or(create.SizeMB, defaultVolumeMB), attempt)
	if errors.Is(err, store.ErrRepeated) {
		if _, err = s.store.Recall(ctx, attempt); err == nil {
			return s.Volume(ctx, caller, create.Name)
		}
	}
	return describeVolume(volume), err
}

// Volume describes one of the caller's volumes.
func (s *Service) Volume(ctx context.Context, caller Caller, name string) (api.Volume, error) {
	if err := checkText("a volume's name", name); err != nil {
		return api.Volume{}, err
	}
	volume, err := s.store.Volume(ctx, caller.Project, name)
	return describeVolume(volume), err
}

// Volumes returns a page of the caller's volumes, by name.
func (s *Service) Volumes(ctx context.Context, caller Caller, cursor string, limit int) (page api.Page[api.Volume], err error) {
	var after string
	if err := readCursor(cursor, &after); err != nil {
		return page, err
	}
	rows, err := s.store.Volumes(ctx, caller.Project, after, limit+1)
	return describePage(rows, limit, func(last store.Volume) any { return last.Name }, describeVolume), err
}

// DeleteVolume deletes a volume that no sandbox has, with its data.
func (s *Service) DeleteVolume(ctx context.Context, caller Caller, name string) error {
	if err := checkText("a volume's name", name); err != nil {
		return err
	}
	return s.deletePastAttendant(ctx, caller.Project, name, "")
}

func describeVolume(row store.Volume) api.Volume {
	volume := api.Volume{Name: row.Name, SizeMB: row.SizeMB, CreatedAt: row.CreatedAt.UTC()}
	if row.Sandbox != "" && !row.Attended {
		volume.Sandbox, volume.Path = row.Sandbox, row.Path
	}
	if row.StoredAt != nil {
		volume.StoredAt = new(row.StoredAt.UTC())
	}
	return volume
}

// kernelPaths are mounted by the guest itself.
var kernelPaths = []string{"/dev", "/proc", "/run", "/sys"}

func checkMounts(mounts []api.Mount) error {
	within := func(inner, outer string) bool { return strings.HasPrefix(inner+"/", outer+"/") }
	for i, mount := range mounts {
		what := fmt.Sprintf("volumes[%d]", i)
		switch err := checkText(what, mount.Name+mount.Path); {
		case err != nil:
			return err
		case !path.IsAbs(mount.Path) || path.Clean(mount.Path) != mount.Path || mount.Path == "/":
			return invalid("%s: the path %q must be absolute and below /, with no ., .. or closing slash", what, mount.Path)
		case mount.Path == "/etc" || slices.ContainsFunc(kernelPaths, func(taken string) bool { return within(mount.Path, taken) }):
			return invalid("%s: the sandbox itself needs %s", what, mount.Path)
		}
		for _, earlier := range mounts[:i] {
			if earlier.Name == mount.Name {
				return invalid("volumes lists %q twice", mount.Name)
			}
			if within(earlier.Path, mount.Path) || within(mount.Path, earlier.Path) {
				return invalid("the volumes at %s and %s overlap", earlier.Path, mount.Path)
			}
		}
	}
	return nil
}

// refuseVolumes is for what would give a volume a second writer, or take it back in time.
func refuseVolumes(row store.Sandbox, doing string) error {
	if len(row.Mounts) == 0 {
		return nil
	}
	names := make([]string, len(row.Mounts))
	for i, mount := range row.Mounts {
		names[i] = fmt.Sprintf("%q", mount.Name)
	}
	return api.Problemf(api.CodeVolumeInUse, "a sandbox with a volume cannot be %s, and this one has %s", doing, strings.Join(names, " and "))
}

// detachVolumes stores what a sandbox that is being deleted has written to them.
func (s *Service) detachVolumes(ctx context.Context, row store.Sandbox) error {
	if len(row.Mounts) == 0 || row.SlotJob == "" {
		return nil
	}
	if volumes, err := s.store.VolumesOf(ctx, row.ID); len(volumes) == 0 {
		return err
	}
	// It stops now, however long the storing takes.
	stopping, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	_ = s.fleet.Slots(row.Host).SetPaused(stopping, hostapi.Pause{Sandbox: row.Ref(), Step: row.Step, Paused: true})

	_, err := s.storeStep(ctx, row, false)
	switch {
	case err == nil:
		return s.store.KeepVolumes(ctx, row)
	case api.CodeOf(err) == api.CodeSandboxNotRunning:
		// Its host has lost them, and each keeps what was last stored.
		return s.store.NoteEvent(ctx, row.ID, "its volumes are as they were last stored: "+err.Error())
	case errors.Is(err, store.ErrConflict):
		// Another attempt has finished the delete, or a volume has been deleted.
		return s.detachVolumes(ctx, row)
	}
	problem := publicProblem(err)
	return errors.Join(api.Problemf(problem.Code, "the deletion is recorded, and waits until the sandbox's volumes are stored or deleted: %s", problem.Detail), err)
}
