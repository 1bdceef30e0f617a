package slot

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

// fillDrive puts a volume's content in the file that the hypervisor has as a spare drive.
func (s *Slot) fillDrive(ctx context.Context, drive int, volume hostapi.Volume) error {
	m := s.manager
	var source string
	if volume.Snapshot == "" {
		// Formatted elsewhere, since root reads nothing that a hypervisor can write.
		source = filepath.Join(m.config.DataDir.scratch(), newID())
		defer os.Remove(source)
		if err := disk.Format(ctx, m.config.Mke2fs, source, volume.SizeMB); err != nil {
			return err
		}
	} else {
		dir, _, err := m.findSnapshot(volume.Snapshot)
		if err != nil {
			return err
		}
		source = filepath.Join(dir, vmm.DiskFile)
	}
	return disk.Fill(source, filepath.Join(s.Dir(), vmm.VolumeFile(drive)))
}

func (s *Slot) mountVolume(ctx context.Context, drive int, volume hostapi.Volume) error {
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	mount := agent.Mount{Drive: drive, Bytes: int64(volume.SizeMB) << 20, Path: volume.Path}
	if err := s.fillDrive(ctx, drive, volume); err != nil {
		return err
	}
	if err := s.machine().Resize(ctx, drive, mount.Bytes); err != nil {
		return err
	}
	err := s.machine().Agent.Mount(ctx, mount)
	if refusal, refused := errors.AsType[*agent.Error](err); refused {
		return api.Problemf(api.CodeVolumeUnusable, "the volume for %s could not be mounted: %s", volume.Path, refusal.Message)
	}
	return err
}
