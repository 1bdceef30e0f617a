package slot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

// A snapshot is a folder with snapshotFile, a disk, and perhaps memory and device
// state. These are whole files, which share blocks with those that the VM began from.
const snapshotFile = "snapshot.json"

var snapshotID = regexp.MustCompile(`^[a-z0-9]{1,32}$`)

// snapshotClass is all that restoring memory depends on. The guest's kernel is not
// in it, since that is in the memory.
func (m *Manager) snapshotClass() string {
	return fmt.Sprintf("%s; devices %d; agent %d", m.hypervisor.Class(), baseFormat, agent.Version)
}

func (m *Manager) snapshotDir(id string) (string, error) {
	if !snapshotID.MatchString(id) {
		return "", api.Problemf(api.CodeInvalidRequest, "a snapshot's id is up to 32 lowercase letters and digits")
	}
	return filepath.Join(m.config.DataDir.snapshots(), id), nil
}

// Snapshots implements hostapi.Slots.
func (m *Manager) Snapshots(context.Context) (ids []string, _ error) {
	entries, err := os.ReadDir(m.config.DataDir.snapshots())
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids, err
}

// DropSnapshot implements hostapi.Slots. VMs keep their own links to what they use.
func (m *Manager) DropSnapshot(_ context.Context, id string) error {
	dir, err := m.snapshotDir(id)
	if err != nil {
		return err
	}
	// Moved away first, so that no claim finds half of it.
	doomed := filepath.Join(m.config.DataDir.scratch(), "dropped-"+newID())
	if err := os.Rename(dir, doomed); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(doomed)
}

// findSnapshot counts as a use of it, which the cache goes by.
func (m *Manager) findSnapshot(id string) (dir string, found hostapi.Snapshot, err error) {
	if dir, err = m.snapshotDir(id); err != nil {
		return "", found, err
	}
	_ = os.Chtimes(dir, time.Time{}, time.Now())
	switch err = atomicfile.ReadJSON(filepath.Join(dir, snapshotFile), &found); {
	case errors.Is(err, fs.ErrNotExist):
		err = noSnapshot(id)
	case err != nil:
		err = api.Problemf(api.CodeSnapshotUnusable, "snapshot %s is damaged: its description cannot be read", id)
	case found.Version != hostapi.SnapshotVersion:
		err = api.Problemf(api.CodeSnapshotUnusable, "snapshot %s has format %d, and this host reads %d", id, found.Version, hostapi.SnapshotVersion)
	}
	return dir, found, err
}

func noSnapshot(id string) error {
	return api.Problemf(api.CodeSnapshotNotFound, "this host has no snapshot %s", id)
}

// checkSources refuses, before any slot is spent on it, a claim that cannot be met here.
func (m *Manager) checkSources(claim hostapi.Claim) error {
	if len(claim.Volumes) > api.MaxVolumes {
		return api.Problemf(api.CodeInvalidRequest, "a VM has drives for %d volumes", api.MaxVolumes)
	}
	for _, volume := range claim.Volumes {
		if volume.Snapshot != "" {
			if _, _, err := m.findSnapshot(volume.Snapshot); err != nil {
				return err
			}
		}
	}
	if claim.Snapshot == "" {
		return nil
	}
	dir, found, err := m.findSnapshot(claim.Snapshot)
	switch {
	case err != nil || claim.Boot:
		return err
	case found.Class != m.snapshotClass():
		return hostapi.Incompatible(claim.Snapshot, found.Class, m.snapshotClass())
	case found.Resources != claim.Shape.Resources:
		return api.Problemf(api.CodeSnapshotUnusable, "snapshot %s needs the size %+v", claim.Snapshot, found.Resources)
	case !exists(filepath.Join(dir, vmm.MemoryFile)):
		// Only its disk was fetched.
		return noSnapshot(claim.Snapshot)
	}
	return nil
}

// publish makes a folder durable, and then a snapshot in place of any of that id.
func (m *Manager) publish(ctx context.Context, dir, id string, described hostapi.Snapshot) error {
	target, err := m.snapshotDir(id)
	if err != nil {
		return err
	}
	if err := seal(dir, described); err != nil {
		return err
	}
	if err := m.DropSnapshot(ctx, id); err != nil {
		return err
	}
	if err := os.Rename(dir, target); err != nil {
		return err
	}
	return atomicfile.Sync(filepath.Dir(target))
}

// seal describes a snapshot's folder, and waits until all of it is on disk.
func seal(dir string, described hostapi.Snapshot) error {
	for _, name := range []string{vmm.MemoryFile, vmm.StateFile, vmm.DiskFile} {
		if err := atomicfile.Sync(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return atomicfile.WriteJSON(filepath.Join(dir, snapshotFile), described, atomicfile.Options{Mode: 0o600})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
