package nested

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/yurt-sandbox/yurt/internal/setup"
)

const scratchSize = 20 << 30

// namelessFile returns a file that cannot be left behind, however we end.
func namelessFile() (*os.File, error) {
	f, err := os.CreateTemp("", "yurt-nested-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// newScratchDisk returns a sparse, empty btrfs image.
func newScratchDisk(ctx context.Context) (*os.File, error) {
	mkfs, err := setup.Find("mkfs.btrfs")
	if err != nil {
		return nil, err
	}
	disk, err := namelessFile()
	if err != nil {
		return nil, err
	}
	if err := disk.Truncate(scratchSize); err != nil {
		return nil, errors.Join(err, disk.Close())
	}
	cmd := exec.CommandContext(ctx, mkfs, "--quiet", "--metadata", "single", "/proc/self/fd/3")
	cmd.ExtraFiles = []*os.File{disk}
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("format the scratch disk: %w\n%s", err, output), ctx.Err(), disk.Close())
	}
	return disk, nil
}
