package slot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

const (
	snapshotVersion = 1
	snapshotFile    = "snapshot.json"
	captureTimeout  = 10 * time.Minute
)

var snapshotID = regexp.MustCompile(`^[a-z0-9]{1,32}$`)

// snapshot describes a folder with a VM's memory, device state and disk. The three
// are whole files, which share blocks with those that the VM was restored from.
type snapshot struct {
	Version   int           `json:"version"`
	Class     string        `json:"class"`
	Resources api.Resources `json:"resources"`
	// Sandbox and MachineID are whose it is. Any other sandbox gets a new identity.
	Sandbox   string `json:"sandbox"`
	MachineID string `json:"machine_id"`
}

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

// Capture makes a snapshot of a sandbox on this host's disk, unless there is one of
// that id. The sandbox goes on as it was, running or paused, also after a failure.
func (m *Manager) Capture(ctx context.Context, sandbox hostapi.Sandbox, id string) error {
	target, err := m.snapshotDir(id)
	if err != nil {
		return err
	}
	s, err := m.living(sandbox)
	if err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if _, err := os.Stat(target); err == nil {
		return nil
	}
	if err := m.requireSpace(0); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(m.config.DataDir.scratch(), "")
	if err != nil {
		return disk.Explain(err)
	}
	defer os.RemoveAll(dir)

	ctx = context.WithoutCancel(ctx)
	captureErr, settleErr := s.capture(ctx, dir), s.settle(ctx)
	if settleErr != nil {
		go s.keepSettling()
	}
	if err := errors.Join(captureErr, settleErr); err != nil {
		return disk.Explain(err)
	}
	// The VM need not wait for this part.
	for _, name := range []string{vmm.MemoryFile, vmm.StateFile, vmm.DiskFile} {
		if err := atomicfile.Sync(filepath.Join(dir, name)); err != nil {
			return disk.Explain(err)
		}
	}
	described := snapshot{Version: snapshotVersion, Class: s.Class, Resources: s.Shape.Resources, Sandbox: sandbox.ID, MachineID: s.MachineID}
	if err := atomicfile.WriteJSON(filepath.Join(dir, snapshotFile), described, atomicfile.Options{Mode: 0o600}); err != nil {
		return disk.Explain(err)
	}
	if err := os.Rename(dir, target); err != nil {
		return disk.Explain(err)
	}
	return atomicfile.Sync(filepath.Dir(target))
}

func (s *Slot) capture(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, captureTimeout)
	defer cancel()
	if err := s.stop(ctx); err != nil {
		return err
	}
	if !s.rest.Frozen {
		// Its copies would run before they had their own clock and randomness.
		return api.Problemf(api.CodeGuestFault, "the sandbox's agent did not freeze its commands, so no snapshot was taken")
	}
	vm := s.machine()
	if err := vm.Capture(ctx, vm.ID().PID, dir); err != nil {
		return err
	}
	return disk.Clone(filepath.Join(s.Dir(), vmm.DiskFile), filepath.Join(dir, vmm.DiskFile))
}

// DropSnapshot may be repeated. VMs keep their own links to what they use.
func (m *Manager) DropSnapshot(id string) error {
	dir, err := m.snapshotDir(id)
	if err != nil {
		return err
	}
	// Moved away first, so that no claim finds half of it.
	doomed := filepath.Join(m.config.DataDir.scratch(), "dropped-"+id)
	if err := os.Rename(dir, doomed); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(doomed)
}

// openSnapshot refuses, before any slot is spent on it, one that cannot be restored here.
func (m *Manager) openSnapshot(id string, size api.Resources) (dir string, found snapshot, err error) {
	if dir, err = m.snapshotDir(id); err != nil {
		return "", found, err
	}
	switch err = atomicfile.ReadJSON(filepath.Join(dir, snapshotFile), &found); {
	case errors.Is(err, fs.ErrNotExist):
		err = api.Problemf(api.CodeSnapshotNotFound, "this host has no snapshot %s", id)
	case err != nil:
		err = api.Problemf(api.CodeSnapshotUnusable, "snapshot %s is damaged: %v", id, err)
	case found.Version != snapshotVersion:
		err = api.Problemf(api.CodeSnapshotUnusable, "snapshot %s has format %d, and this host reads %d", id, found.Version, snapshotVersion)
	case found.Class != m.snapshotClass():
		err = api.Problemf(api.CodeSnapshotUnusable, "snapshot %s was made under %.200q, and this host has %.200q",
			id, without(found.Class, m.snapshotClass()), without(m.snapshotClass(), found.Class))
	case found.Resources != size:
		err = api.Problemf(api.CodeSnapshotUnusable, "snapshot %s needs the size %+v", id, found.Resources)
	}
	return dir, found, err
}

// without leaves the parts of a class that another does not have.
func without(class, other string) string {
	shared := strings.Split(other, "; ")
	return strings.Join(slices.DeleteFunc(strings.Split(class, "; "), func(part string) bool { return slices.Contains(shared, part) }), "; ")
}
