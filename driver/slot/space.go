package slot

import (
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
)

// requireSpace looks at the parent too: where the data directory is a mounted
// sparse image, it is the file system around that which fills first.
func (m *Manager) requireSpace(neededMB int) error {
	dir := string(m.config.DataDir)
	return disk.Require(neededMB, dir, filepath.Dir(dir))
}

// requireRoomForAll refuses unless every slot could fill its disks and save its memory,
// and the claim fill its volumes, so that no guest can take the space that another was promised. It takes the
// file system to be the data directory's alone.
func (m *Manager) requireRoomForAll(claim hostapi.Claim) error {
	if m.config.OvercommitDisk {
		return nil
	}
	dir := m.config.DataDir
	size, err := disk.SizeMB(string(dir))
	if err != nil {
		return err
	}
	promised := disk.ReserveMB + usedMB(dir.bases()) + m.cacheMB() + usedMB(string(dir.Templates())) + int64(volumesMB(claim))
	m.mu.Lock()
	for _, s := range m.slots {
		promised += int64(s.Shape.Resources.DiskMB + s.Shape.Resources.MemoryMB + s.origin.VolumesMB + agent.ModulesBytes>>20)
	}
	m.mu.Unlock()
	if promised > size {
		return api.Problemf(api.CodeDiskFull, "the host's disk is spoken for: its sandboxes could then need %d MiB, and it has %d; "+
			"delete sandboxes, ask for a smaller disk, or set the driver's overcommit_disk", promised, size)
	}
	return nil
}

func volumesMB(claim hostapi.Claim) (total int) {
	for _, volume := range claim.Volumes {
		total += volume.SizeMB
	}
	return total
}

func usedMB(dir string) int64 {
	var sectors int64
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			sectors += info.Sys().(*syscall.Stat_t).Blocks
		}
		return nil
	})
	return sectors / 2048
}
