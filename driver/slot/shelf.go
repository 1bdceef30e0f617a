package slot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

// The parts of a hostapi.Lineage start with these, which no snapshot's id can.
const basePrefix, templatePrefix = "base-", "template-"

// Lend implements hostapi.Shelf.
func (m *Manager) Lend(_ context.Context, id string) (found hostapi.Snapshot, files hostapi.Files, err error) {
	var dir string
	switch {
	case strings.HasPrefix(id, templatePrefix):
		files.Disk, err = m.openTemplate(id)
		return hostapi.Snapshot{Version: hostapi.SnapshotVersion}, files, err
	case strings.HasPrefix(id, basePrefix):
		dir, found, err = m.findBase(id)
	default:
		dir, found, err = m.findSnapshot(id)
	}
	if err != nil {
		return found, files, err
	}
	// Through one descriptor, so that all three are of one copy even if it is replaced.
	root, err := os.OpenRoot(dir)
	if err == nil {
		defer root.Close()
		files.Disk, err = root.Open(vmm.DiskFile)
	}
	if err == nil && exists(filepath.Join(dir, vmm.MemoryFile)) {
		if files.Memory, err = root.Open(vmm.MemoryFile); err == nil {
			files.State, err = root.Open(vmm.StateFile)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = noSnapshot(id)
	}
	if err != nil {
		files.Close()
		return found, hostapi.Files{}, err
	}
	return found, files, nil
}

func (m *Manager) openTemplate(id string) (*os.File, error) {
	templates := m.config.DataDir.Templates()
	for _, name := range templates.Names() {
		if template, err := templates.Get(name); err == nil && templatePrefix+template.Digest == id {
			return os.Open(template.Disk)
		}
	}
	return nil, noSnapshot(id)
}

func (m *Manager) findBase(id string) (string, hostapi.Snapshot, error) {
	entries, _ := os.ReadDir(m.config.DataDir.bases())
	for _, entry := range entries {
		var found hostapi.Snapshot
		dir := filepath.Join(m.config.DataDir.bases(), entry.Name())
		if atomicfile.ReadJSON(filepath.Join(dir, snapshotFile), &found) == nil && found.Base == id {
			return dir, found, nil
		}
	}
	return "", hostapi.Snapshot{}, noSnapshot(id)
}

// Blank implements hostapi.Shelf.
func (m *Manager) Blank(context.Context) (files hostapi.Files, err error) {
	err = m.requireSpace(0)
	for _, file := range []**os.File{&files.Memory, &files.State, &files.Disk} {
		if err == nil {
			*file, err = os.OpenFile(m.config.DataDir.scratch(), os.O_RDWR|unix.O_TMPFILE, 0o600)
		}
	}
	if err != nil {
		files.Close()
		return hostapi.Files{}, disk.Explain(err)
	}
	return files, nil
}

// Admit implements hostapi.Shelf.
func (m *Manager) Admit(ctx context.Context, id string, described hostapi.Snapshot, files hostapi.Files) error {
	if files.Disk == nil || (files.Memory == nil) != (files.State == nil) {
		return api.Problemf(api.CodeInvalidRequest, "a snapshot has a disk, and either both memory and state or neither")
	}
	dir, err := os.MkdirTemp(m.config.DataDir.scratch(), "")
	if err != nil {
		return disk.Explain(err)
	}
	defer os.RemoveAll(dir)
	for name, from := range map[string]*os.File{vmm.MemoryFile: files.Memory, vmm.StateFile: files.State, vmm.DiskFile: files.Disk} {
		if from != nil && err == nil {
			options := atomicfile.Options{Mode: m.hypervisor.SnapshotMode(name), NoSync: true}
			err = atomicfile.Fill(filepath.Join(dir, name), options, func(to *os.File) error { return disk.CloneFile(to, from) })
		}
	}
	if err == nil {
		err = markStored(dir)
	}
	if err == nil {
		err = m.publish(ctx, dir, id, described)
	}
	return disk.Explain(err)
}

// MarkStored implements hostapi.Shelf.
func (m *Manager) MarkStored(_ context.Context, id string) error {
	dir, err := m.snapshotDir(id)
	if err != nil {
		return err
	}
	return disk.Explain(markStored(dir))
}
