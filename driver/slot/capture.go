package slot

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

const (
	captureTimeout = 10 * time.Minute
	// flushTimeout covers gigabytes of unsynced writes, at a disk's rate limit.
	flushTimeout = 50 * time.Second
)

// Capture implements hostapi.Slots.
func (m *Manager) Capture(ctx context.Context, capture hostapi.Capture) (hostapi.Snapshot, error) {
	// The first is published last, so it stands for all.
	ids := slices.DeleteFunc(append([]string{capture.Snapshot}, capture.Volumes...), func(id string) bool { return id == "" })
	if len(ids) == 0 || len(capture.Volumes) > api.MaxVolumes {
		return hostapi.Snapshot{}, api.Problemf(api.CodeInvalidRequest, "a capture needs an id, and takes up to %d volumes", api.MaxVolumes)
	}
	s, err := m.holding(capture.Sandbox)
	if err == nil {
		s.changing.Lock()
		defer s.changing.Unlock()
	}
	if _, found, findErr := m.findSnapshot(ids[0]); api.CodeOf(findErr) != api.CodeSnapshotNotFound {
		return found, findErr
	}
	// Disks are only cloned, and a delete that would free some space may be waiting for them.
	if err = cmp.Or(err, context.Cause(ctx)); err == nil && capture.Snapshot != "" && !capture.DiskOnly && s.Exit() == nil {
		err = m.requireSpace(0)
	}
	if err != nil {
		return hostapi.Snapshot{}, err
	}
	work, err := os.MkdirTemp(m.config.DataDir.scratch(), "")
	if err != nil {
		return hostapi.Snapshot{}, disk.Explain(err)
	}
	defer os.RemoveAll(work)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), captureTimeout)
	defer cancel()
	described, err := s.capture(ctx, capture, work)
	// The VM need not wait for this part.
	for _, id := range slices.Backward(ids) {
		part := described
		if id != capture.Snapshot {
			part = hostapi.Snapshot{Version: hostapi.SnapshotVersion, Unflushed: described.Unflushed}
		}
		if err == nil {
			err = m.publish(ctx, filepath.Join(work, id), id, part)
		}
	}
	if err == nil {
		m.update(func() { s.origin.Latest = ids })
	}
	return described, disk.Explain(err)
}

// capture fills a folder within work for each id.
func (s *Slot) capture(ctx context.Context, capture hostapi.Capture, work string) (described hostapi.Snapshot, err error) {
	disks := map[string]string{capture.Snapshot: vmm.DiskFile}
	for drive, id := range capture.Volumes {
		disks[id] = vmm.VolumeFile(drive)
	}
	delete(disks, "")
	for id, name := range disks {
		if _, err := s.manager.snapshotDir(id); err != nil {
			return described, err
		}
		if info, err := os.Stat(filepath.Join(s.Dir(), name)); err != nil || info.Size() == 0 {
			return described, api.Problemf(api.CodeSandboxNotRunning, "its host no longer has its disks")
		}
		if err := os.Mkdir(filepath.Join(work, id), 0o700); err != nil {
			return described, err
		}
	}
	memoryDir := filepath.Join(work, capture.Snapshot)
	if capture.DiskOnly || capture.Snapshot == "" {
		memoryDir = ""
	}

	exit := s.Exit()
	switch {
	case exit != nil:
		described, err = s.captureEnded(*exit, memoryDir)
	case capture.StopAt != 0:
		if err = s.askRest(hostapi.Pause{Sandbox: capture.Sandbox, Step: capture.StopAt, Paused: true}); err == nil {
			described, err = s.captureLiving(ctx, memoryDir, capture.OrDisk)
		}
	default:
		defer func() {
			if settleErr := s.settle(context.WithoutCancel(ctx)); settleErr != nil {
				err = errors.Join(err, settleErr)
				go s.keepSettling()
			}
		}()
		described, err = s.captureLiving(ctx, memoryDir, capture.OrDisk)
	}
	for id, name := range disks {
		if err == nil {
			err = disk.Clone(filepath.Join(s.Dir(), name), filepath.Join(work, id, vmm.DiskFile))
		}
	}
	return described, err
}

// captureLiving leaves the VM stopped, with its memory in memoryDir unless that is "".
func (s *Slot) captureLiving(ctx context.Context, memoryDir string, orDisk bool) (hostapi.Snapshot, error) {
	described, vm := s.describeSnapshot(), s.machine()
	limit := freezeTimeout
	if memoryDir != "" && !orDisk {
		limit = memoryFreezeTimeout
	}
	if err := s.freeze(ctx, limit); err != nil {
		return described, err
	}
	// The disk is then worth booting from, should the memory ever be of no use.
	flushing, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	described.Unflushed = !s.rest.Frozen || vm.Agent.Flush(flushing) != nil
	switch err := vm.Pause(ctx); {
	case err != nil || memoryDir == "" || orDisk && !s.rest.Frozen:
		return described, err
	case !s.rest.Frozen:
		// Its copies would run before they had their own clock and randomness.
		return described, api.Problemf(api.CodeGuestFault, "the sandbox's agent did not freeze its commands, so its memory was not saved")
	}
	described.Class = s.Class
	return described, vm.Capture(ctx, vm.ID().PID, memoryDir)
}

// captureEnded takes the memory that parking saved. Any other ended slot has only disks.
func (s *Slot) captureEnded(exit Exit, memoryDir string) (hostapi.Snapshot, error) {
	<-s.done
	described := s.describeSnapshot()
	described.Unflushed = !exit.Parked
	switch {
	case s.origin.Begun && !s.origin.Ready, memoryDir != "" && !exit.Parked:
		return described, exit.problem()
	case memoryDir == "":
		return described, nil
	}
	described.Class = s.Class
	return described, errors.Join(
		os.Link(filepath.Join(s.parkedDir(), vmm.MemoryFile), filepath.Join(memoryDir, vmm.MemoryFile)),
		os.Link(filepath.Join(s.parkedDir(), vmm.StateFile), filepath.Join(memoryDir, vmm.StateFile)))
}

func (s *Slot) describeSnapshot() hostapi.Snapshot {
	return hostapi.Snapshot{
		Version: hostapi.SnapshotVersion, Resources: s.Shape.Resources, Sandbox: s.Sandbox().ID,
		MachineID: cmp.Or(s.origin.MachineID, s.MachineID), Lineage: s.origin.Lineage,
	}
}
